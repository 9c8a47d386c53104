"""Millsight beside fair alternatives, on the same input in one run."""
