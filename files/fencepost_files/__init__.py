"""What a client and a voter both do with files: read settings and PEM, and sync."""
