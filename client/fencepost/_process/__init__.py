"""Living in someone else's program: its clocks, threads, forks, files and shutdown."""
