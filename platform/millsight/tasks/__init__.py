"""What a pipeline may ask of ``wear`` or ``state``."""
