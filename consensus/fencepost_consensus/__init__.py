"""Raft over opaque bytes: messages and time go in; messages and a commit index come out."""
