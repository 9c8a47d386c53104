"""From power logs to each machine's signal on an even time grid, and its scalograms."""
