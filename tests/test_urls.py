"""URLs that name a host, on a filesystem that takes its arguments as fsspec's SFTP does."""

from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.ftp import FTPFileSystem
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.registry import _registry, known_implementations

from cluster.rig import free_ports
from millsight.artifacts.output import claim
from millsight.errors import StorageError, UsageError
from millsight.filesystems import storage
from millsight.readers.sources import list_source


@pytest.fixture(autouse=True)
def hosts(monkeypatch):
    stores = {}

    class Hosted(MemoryFileSystem):
        protocol = "hosted"
        cp_file = fsspec.AbstractFileSystem.cp_file
        _strip_protocol = FTPFileSystem._strip_protocol
        _get_kwargs_from_urls = staticmethod(FTPFileSystem._get_kwargs_from_urls)

        def __init__(self, host, port=22, username=None):
            super().__init__()
            self.store, self.pseudo_dirs = stores.setdefault((username, host, port), {}), [""]

    monkeypatch.setitem(known_implementations, "hosted", {})
    fsspec.register_implementation("hosted", Hosted)
    yield stores
    del _registry["hosted"]


def test_the_user_host_and_port_reach_the_filesystem(hosts):
    storage.write_bytes("hosted://one/logs/a.csv", b"1")
    storage.write_bytes("hosted://me@two:2222/logs/a.csv", b"2")
    assert {server: store["/logs/a.csv"].getvalue() for server, store in hosts.items()} == {
        (None, "one", 22): b"1",
        ("me", "two", 2222): b"2",
    }


@pytest.mark.parametrize("name", ["m01/a.csv", "a::b.csv", "a@b.csv", "#1/cut?.csv", "100%25.csv"])
@pytest.mark.parametrize("kind", [str, Path])
def test_a_listing_leads_back_to_its_host(name, kind):
    folder = "hosted://two:2222/logs"
    storage.write_bytes(f"{folder}/{name}", b"2")
    (file,) = list_source(kind(folder))
    assert (file.name, storage.absolute(file.url), storage.read_bytes(file.url)) == (name, f"{folder}/{name}", b"2")
    assert storage.names_under(folder) == [name]


def test_an_output_is_refused_before_anything_is_written(hosts):
    with pytest.raises(UsageError, match="hosted:// URLs cannot hold an output"), claim("hosted://one/out", "dataset"):
        pass
    assert hosts == {(None, "one", 22): {}}


def test_a_password_is_refused_and_not_repeated():
    with pytest.raises(UsageError, match=r"^A URL must not hold a password\. Put it in fsspec's configuration instead"):
        storage.absolute("hosted://me:secret@two/logs")


def test_a_host_that_does_not_answer_is_named():
    url = f"ftp://127.0.0.1:{free_ports(1)[0]}/logs"
    with pytest.raises(StorageError, match=f"Cannot open {url}: .*refused"):
        storage.exists(url)
