"""Datasets, models and results in storage."""
