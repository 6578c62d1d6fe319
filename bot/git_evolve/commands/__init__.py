"""One module for each command that does work. `views` has those that only read."""
