"""Bytes on a local disk, on S3 or behind any other fsspec URL."""
