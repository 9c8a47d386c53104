"""The model interface, the training loop, folds and metrics."""
