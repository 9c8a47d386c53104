"""From raw cuts to each tool's features and labels."""
