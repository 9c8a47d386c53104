"""The failures that are reported as one plain sentence, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class MillsightError(Exception):
    """The command cannot do its work. Exit status 1."""


class UsageError(MillsightError):
    """The call or the plant's file is wrong. Exit status 2."""


class UnusableFileError(MillsightError):
    """One input file cannot be used. The message gives the cause; whoever catches it adds the file's name."""


@contextmanager
def plain_errors() -> Iterator[None]:
    """Report a failure of storage as one sentence."""
    try:
        yield
    except OSError as error:
        raise MillsightError(f"Storage failed: {error}") from error
