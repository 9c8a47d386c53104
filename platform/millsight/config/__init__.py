"""Typed settings, and the plant's file."""
