"""The one training loop, its examples, folds, metrics and the model interface. It knows neither task, nor Ray."""
