"""The voter process, and the files that an operator makes for it."""
