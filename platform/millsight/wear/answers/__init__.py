"""From estimated wear to what a shop should do."""
