"""The energy-consuming units that run in each operating state."""

AUXILIARIES = "auxiliaries"
SPINDLE_DRIVE = "spindle_drive"
FEED_DRIVES = "feed_drives"
COOLANT = "coolant"

PARTS = {
    AUXILIARIES: "auxiliaries: the control, fans, hydraulics and chiller",
    SPINDLE_DRIVE: "spindle drive",
    FEED_DRIVES: "feed drives and the coolant pump",
}
"""What an alert on each unit may be due to."""

RUNNING_UNITS: dict[str, tuple[str, ...]] = {
    "off": (),
    "starting": (AUXILIARIES,),
    "standby": (AUXILIARIES,),
    "spindle_idle": (AUXILIARIES, SPINDLE_DRIVE),
    "air_cutting": (AUXILIARIES, SPINDLE_DRIVE, FEED_DRIVES, COOLANT),
    "cutting": (AUXILIARIES, SPINDLE_DRIVE, FEED_DRIVES, COOLANT),
}

FIRST_STATE = {AUXILIARIES: "standby", SPINDLE_DRIVE: "spindle_idle", FEED_DRIVES: "air_cutting"}
"""The steady state in which each unit joins the load. Coolant joins with the feed drives, and looks the same."""
