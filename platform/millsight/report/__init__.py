"""Pages and exports for people."""
