"""Drafting state labels for logs that have none, with a network that has seen only made-up machines."""
