"""From predicted states to intervals, energy, profiles and alerts."""
