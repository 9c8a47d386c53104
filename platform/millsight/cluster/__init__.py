"""Starting Ray, its resources, and running a step with or without it."""
