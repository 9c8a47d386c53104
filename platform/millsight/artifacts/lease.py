"""One writer at a time for an output folder, on any storage that can create a file only if it is absent.

Leases are numbered files, and the highest number holds. Taking over means creating the next number, which only one
run can do. The highest is never deleted, so a run that was merely paused finds out that it lost the folder.
"""

import json
import math
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

from millsight.errors import MillsightError
from millsight.filesystems import storage
from millsight.filesystems.fences import Fence, fences

HEARTBEAT_S = 2.0
SILENCE_S = 60.0
"""A holder that renews nothing for this long is taken for dead. One that rides out an outage of S3 is silent for less:
for the 30 seconds, and then up to 15 more while its last try times out.
"""
_RELEASE_S = 6.0
_running: set[str] = set()
"""The runs of this process that hold a lease or are taking one."""


def _process_table() -> str:
    """Names the scope in which process ids mean the same."""
    try:  # two machines may share a name, and every Linux gives its first namespace the same number
        return (
            f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{Path('/proc/self/ns/pid').stat().st_ino}"
        )
    except OSError:
        return f"{socket.gethostname()}/{uuid.getnode()}"


def _has_ended(lease: bytes) -> bool:
    try:
        holder = json.loads(lease)
    except ValueError:  # not written yet, or lost in a power cut: silence will tell
        return False
    if holder.get("released"):
        return True
    if holder.get("process_table") == _process_table():
        if holder["pid"] == os.getpid():  # storage may have been down when the run ended
            return holder.get("run") not in _running
        try:
            os.kill(int(holder["pid"]), 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False


def _numbers(names: list[str]) -> list[int]:
    return [int(name) for name in names if name.isdigit()]


class Lease:
    def __init__(self, folder: str, *, guards: str) -> None:
        self._folder, self._guards = folder, guards
        self._number, self._run = 0, uuid.uuid4().hex
        self._fence = Fence(guards, folder, self._check)
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._heartbeat, daemon=True)

    def __enter__(self) -> Lease:
        _running.add(self._run)
        try:
            self._take()
        except BaseException:
            _running.remove(self._run)
            raise
        fences.add(self._fence)
        self._heart.start()
        return self

    def _take(self) -> None:
        earlier = _numbers(storage.names_under(self._folder))
        if earlier and self._is_held(max(earlier)):
            raise self._busy()
        self._number = max(earlier, default=0) + 1
        try:
            storage.create(self._url(self._number), self._content())
        except FileExistsError:
            raise self._busy() from None
        self.confirm()
        storage.remove([self._url(number) for number in earlier])

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        fences.remove(self._fence)
        _running.remove(self._run)
        self._released.set()
        self._heart.join(_RELEASE_S)  # if storage is down, the lease lapses by itself
        if isinstance(error, FileNotFoundError):  # a run that took over has cleared this one's staged files
            self.confirm()

    def confirm(self) -> None:
        """Fail unless this run still holds the folder."""
        self._check(storage.names_under(self._folder))

    def _check(self, names: list[str]) -> None:
        if max(_numbers(names), default=0) != self._number:
            raise self._busy()

    def _is_held(self, number: int) -> bool:
        try:
            first = storage.read_bytes(self._url(number))
            if _has_ended(first):
                return False
            pause = HEARTBEAT_S / 4
            for _ in range(math.ceil(SILENCE_S / pause)):  # the wait for storage that is down is no silence
                time.sleep(pause)
                if (latest := storage.read_bytes(self._url(number))) != first:
                    return not _has_ended(latest)
        except FileNotFoundError:  # another run has just taken over
            return True
        return False

    def _heartbeat(self) -> None:
        while not self._released.wait(HEARTBEAT_S):
            self._renew()
        self._renew()

    def _renew(self) -> None:
        with suppress(Exception):  # the run's own writes report a storage failure; a lost lease fails `confirm`
            storage.write_bytes(self._url(self._number), self._content())

    def _content(self) -> bytes:
        holder = {"process_table": _process_table(), "pid": os.getpid(), "run": self._run, "time": time.time()}
        return json.dumps(holder | {"released": self._released.is_set()}).encode()

    def _url(self, number: int) -> str:
        return f"{self._folder}/{number}"

    def _busy(self) -> MillsightError:
        return MillsightError(f"Another run is writing to {self._guards}. Wait for it, or choose another folder.")
