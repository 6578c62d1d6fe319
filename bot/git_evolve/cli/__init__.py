"""The command line: each command parses its flags, calls the work and prints the result."""
