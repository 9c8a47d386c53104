"""The classes of the two tasks. A class's position here is its code in every array."""

STAGES = ("initial", "normal", "severe")
STATES = ("off", "starting", "standby", "spindle_idle", "air_cutting", "cutting")
"""Positions 1 to 5 are the state paper's S1 to S5."""
OFF, STARTING, STANDBY, SPINDLE_IDLE, AIR_CUTTING, CUTTING = range(len(STATES))

UNLABELLED = -1
NO_DATA = "no_data"
