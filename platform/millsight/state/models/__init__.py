"""The architectures that tell states, and what each sees of a signal."""
