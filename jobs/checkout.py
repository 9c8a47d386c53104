"""Runs a command from the code beside the job, on a node that may have only the dependencies."""

import sys
from pathlib import Path


def run(command: str) -> None:
    root = Path(__file__).resolve().parents[1]
    sys.path[:0] = [str(root / "platform"), str(root / "models")]
    from millsight.cli import main

    main([command, *sys.argv[1:]])
