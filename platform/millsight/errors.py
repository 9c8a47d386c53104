"""The failures that are reported as one plain sentence, without a traceback."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager


class MillsightError(Exception):
    """The command cannot do its work. Exit status 1."""


class UsageError(MillsightError):
    """The call or the plant's file is wrong. Exit status 2."""


class UnusableFileError(MillsightError):
    """One input file cannot be used. The message gives the cause; whoever catches it adds the file's name."""


class DivergedError(MillsightError):
    """Training diverged, as it would again with the same settings."""


class ClusterError(MillsightError):
    """Work kept losing its workers. That says nothing of its result, so it is never recorded as one."""


class StorageError(OSError):
    """Storage failed, and the message says how.

    It is no ``MillsightError`` until it ends the command, so that it is never recorded as the fault of a file or trial.
    """


def raise_if_storage_failed(error: Exception) -> None:
    """Raise the storage failure behind this error, if any: ``zipfile`` reports a failed read as a bad archive."""
    if isinstance(error.__context__, StorageError):
        raise error.__context__ from None


_STORAGE_CLIENTS = ("botocore", "aiobotocore", "aiohttp")


@contextmanager
def plain_errors() -> Iterator[None]:
    """Report a failure of storage or of the cluster as one sentence, on any node. A bug keeps its traceback."""
    try:
        yield
    except Exception as error:
        cause = plain_cause(error)
        if cause is error and isinstance(error, MillsightError):
            raise
        if isinstance(cause, MillsightError):
            raise cause from None
        if cause:
            raise MillsightError(_describe(cause)) from error
        if type(error).__module__ == "ray.exceptions" and not hasattr(error, "cause"):
            raise ClusterError(
                f"The Ray cluster failed ({type(error).__name__}). Check its nodes' memory and disks; a rerun resumes."
            ) from error
        raise


def plain_cause(error: BaseException | None) -> BaseException | None:
    """The failure of ours or of storage that lies behind an error, however Ray wrapped it."""
    if error is None:
        return None
    if (remote := getattr(error, "cause", None)) is not None:  # Ray's wrapper also subclasses what it wraps
        return plain_cause(remote)
    package = type(error).__module__.partition(".")[0]
    if package != "ray" and (isinstance(error, MillsightError | OSError) or package in _STORAGE_CLIENTS):
        return error
    behind = [*getattr(error, "worker_failures", {}).values(), getattr(error, "controller_failure", error.__cause__)]
    return next(filter(None, map(plain_cause, behind)), None)


def _describe(error: BaseException) -> str:
    if isinstance(error, StorageError):
        return str(error)
    if isinstance(error, FileNotFoundError):
        return f"{error.filename or error} is missing. If it was moved or replaced during the run, run it again."
    if not (isinstance(error, OSError) and error.strerror):
        return f"Storage failed ({str(error) or type(error).__name__}). Check it; a rerun resumes."
    path = error.filename or "a file"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is full, writing {path}. Free some space; a rerun resumes."
    return f"Cannot use {path}: {error.strerror}."
