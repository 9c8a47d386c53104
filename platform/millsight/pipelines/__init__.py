"""One module for each command that can run on Ray: its steps, from top to bottom."""
