"""The ``millsight`` command. Exit status: 0 done, 1 failed, 2 wrong call, 3 done but some files were rejected."""

import logging
import sys
from collections.abc import Sequence

from millsight.cli.commands import app
from millsight.cluster.allocator import keep_freed_memory
from millsight.errors import MillsightError, UsageError


def main(arguments: Sequence[str] | None = None) -> None:
    keep_freed_memory()
    steps, to_stderr = logging.getLogger("millsight"), logging.StreamHandler()
    steps.addHandler(to_stderr)
    steps.setLevel(logging.INFO)
    try:
        if sys.platform not in ("linux", "darwin"):
            raise MillsightError("Millsight runs on Linux and macOS. On Windows, use WSL 2.")
        app(arguments, prog_name="millsight")
    except MillsightError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        steps.removeHandler(to_stderr)
