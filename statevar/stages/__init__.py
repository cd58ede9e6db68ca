"""One module per command. Each takes a run directory and options, and returns a typed result."""
