"""Runs a command from the code beside the job, on a node that may have only the dependencies."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path


def run(command: str) -> None:
    root = Path(__file__).resolve().parents[1]
    if not all(map(find_spec, ("ray", "torch", "polars"))):  # a head that was started with no environment activated
        python = root / ".venv" / "bin" / "python"
        if not python.exists() or Path(sys.executable) == python:
            sys.exit(
                f"Error: {sys.executable} lacks Millsight's dependencies. Activate their environment, then start Ray."
            )
        os.execv(python, [python, *sys.argv])
    sys.path[:0] = [str(root / "platform"), str(root / "models")]
    from millsight.cli import main

    main([command, *sys.argv[1:]])
