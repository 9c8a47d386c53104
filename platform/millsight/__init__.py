"""Tool wear, machine states and energy from sensor logs."""
