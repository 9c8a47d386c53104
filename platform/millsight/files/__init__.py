"""Users' files, and the datasets, models and results in storage."""
