"""Each tool's stored cuts, kept up to date from run to run."""
