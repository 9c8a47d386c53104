"""Object storage and its failures, with all the work in the driver."""

import pickle
import socket
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from polars.testing import assert_frame_equal

import millsight
from cluster.rig import cli, error_line, mounted, start
from millsight.artifacts.artifact import Artifact
from millsight.errors import StorageError
from millsight.filesystems import storage
from millsight.filesystems.s3 import S3


def test_a_dataset_in_a_bucket_equals_one_on_disk(plant, wear_dataset):
    remote = Artifact.open("s3://plant/out/wear/dataset")
    assert_frame_equal(remote.table("samples"), Artifact.open(str(wear_dataset)).table("samples"))
    assert len(millsight.score(config=plant).table("cuts")) == 120


def test_a_fleet_goes_from_simulation_to_results_in_a_bucket(s3):
    root = "s3://plant/a fleet [1]"
    millsight.simulate("fleet", f"{root}/raw", machines=3, hours=0.25, rate_hz=10)
    millsight.preprocess("state", f"{root}/raw/logs", f"{root}/dataset", labels=f"{root}/raw/labels.csv")
    millsight.train(
        f"{root}/dataset", f"{root}/model", arch="forest", training={"forest": {"trees": 3, "examples": 50}}
    )
    first = millsight.score(f"{root}/model", f"{root}/raw/logs", f"{root}/results")
    assert first.manifest.origin == "simulated"
    intervals = first.table("intervals")
    assert set(intervals["machine"]) == {"m01", "m02", "m03"}

    storage.remove([f"{root}/raw/logs/m03/{name}" for name in storage.names_under(f"{root}/raw/logs/m03")])
    call = f"{root}/model", f"{root}/raw/logs", f"{root}/results"
    storage.write_bytes(first.output.url(first.output.parts("intervals")[-1]), b"PAR1")
    assert_frame_equal(millsight.score(*call).table("intervals"), intervals)
    second = millsight.score(*call, prune=True)
    assert_frame_equal(second.table("intervals"), intervals.remove(machine="m03"))
    tables = {name for name in storage.names_under(f"{root}/results") if name.endswith(".parquet")}
    assert tables == {part.name for part in second.manifest.parts}
    with pytest.raises(millsight.MillsightError, match="a later run replaced it"):
        first.table("intervals")


def test_a_folder_made_in_a_web_console_is_empty_and_a_foreign_one_is_not(plant):
    S3().call_s3("put_object", Bucket="plant", Key="made/", Body=b"")
    storage.write_bytes("s3://plant/made-by-someone/notes.txt", b"mine")
    source = "s3://plant/cutters/c1/c1/c_1_001.csv"
    millsight.preprocess("wear", source, "s3://plant/made")
    with pytest.raises(millsight.MillsightError, match="is not Millsight's"):
        millsight.preprocess("wear", source, "s3://plant/made-by-someone")


def test_objects_are_read_together_but_for_those_that_are_gone(s3):
    contents = {f"s3://plant/together/{number} #?.csv": b"%d" % number * number for number in range(20)}
    for url, content in contents.items():
        storage.write_bytes(url, content)
    assert storage.read_many(["s3://plant/together/gone.csv", *contents]) == contents
    with pytest.raises(StorageError, match="has no bucket"):
        storage.read_many(["s3://no-such-bucket/a.csv"])


def test_only_one_of_many_creates_an_object(s3):
    def create(number):
        try:
            storage.create("s3://plant/contested", b"%d" % number)
        except FileExistsError:
            return None
        return b"%d" % number

    with ThreadPoolExecutor(8) as pool:
        assert list(filter(None, pool.map(create, range(8)))) == [storage.read_bytes("s3://plant/contested")]


def test_no_key_is_pickled_with_the_filesystem(monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "s3", {"key": "the-key", "secret": "the-secret"})
    filesystem, _ = storage.locate("s3://plant")
    assert filesystem.secret == "the-secret"
    assert b"the-" not in pickle.dumps(filesystem)


@pytest.mark.parametrize("url", ["s3://key:the/secret@plant/cutters", "s3://", "nonsense://plant/cutters"])
def test_a_url_that_cannot_work_is_a_wrong_call(url, tmp_path):
    with pytest.raises(millsight.UsageError) as refusal:
        millsight.preprocess("wear", url, tmp_path)
    assert "the/secret" not in str(refusal.value)


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize("side", ["source", "output"])
@pytest.mark.parametrize(
    ("env", "bucket", "cause"),
    [
        (
            {"AWS_SECRET_ACCESS_KEY": "a-wrong-secret"},
            "plant",
            r"refused the key for \w+ on s3://plant/.*SignatureDoes",
        ),
        ({"AWS_ACCESS_KEY_ID": "unknown"}, "plant", r"refused the key for \w+ on s3://plant/.*InvalidAccessKeyId"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "plant", "no AWS key for s3://plant/"),
        ({}, "absent", "has no bucket absent"),
        ({}, "not a name", "not a valid S3 URL"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:{port}", "AWS_MAX_ATTEMPTS": "1"}, "plant", "Cannot reach 127.0.0.1"),
        ({"AWS_ENDPOINT_URL": "no scheme"}, "plant", "AWS_ENDPOINT_URL"),
        ({"AWS_PROFILE": "absent"}, "plant", "profile .absent."),
    ],
)
def test_a_storage_failure_names_its_cause(s3, cutters, tmp_path, monkeypatch, closed_port, side, env, bucket, cause):
    for name, value in env.items():
        monkeypatch.setenv(name, value.format(port=closed_port))
    monkeypatch.setattr(S3, "_cache", {})
    folders = {"source": cutters, "output": tmp_path} | {side: f"s3://{bucket}/{side}"}
    with pytest.raises(millsight.MillsightError, match=cause) as failure:
        millsight.preprocess("wear", *folders.values())
    assert "\n" not in str(failure.value)
    assert "a-wrong-secret" not in str(failure.value)


def test_a_key_that_may_not_write_is_told_what_was_refused(s3, monkeypatch):
    storage.write_bytes("s3://plant/read-only/a", b"a")
    for name, value in s3.reader.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(S3, "_cache", {})
    a, b = "s3://plant/read-only/a", "s3://plant/read-only/b"
    assert storage.read_bytes(a) == b"a"
    for refused, call in {
        f"PutObject on {b}": lambda: storage.write_bytes(b, b"b"),
        f"DeleteObject on {a}": lambda: storage.remove([a]),
        f"CopyObject on {b} from {a}": lambda: storage.move([(a, b)]),
    }.items():
        with pytest.raises(StorageError) as failure:
            call()
        assert str(failure.value) == (
            f"127.0.0.1:{s3.ports['s3.port']} refused {refused} (AccessDenied: Access Denied). "
            "Check the policies of the user or role, the bucket and any KMS encryption."
        )


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ("403 AccessDenied", r"refused HeadObject on s3://plant/ready \(AccessDenied: .*Check the policies"),
        ("403 RequestTimeTooSkewed", r"refused HeadObject on s3://plant/ready \(RequestTimeTooSkewed: [\w ]+\)\.$"),
        ("400 ExpiredToken", r"refused the key for HeadObject on s3://plant/ready \(ExpiredToken\)"),
    ],
)
def test_a_refusal_with_no_body_is_traced_to_its_reason(proxy, answer, told):
    proxy.fault = lambda request: answer
    with pytest.raises(StorageError, match=told):
        storage.exists("s3://plant/ready")
    assert [request for request in proxy.seen if "ready" in request] == ["HEAD /plant/ready", "GET /plant/ready"]


def test_a_full_disk_ends_with_one_line(mounts, cutters, tmp_path):
    small = [("-t", "tmpfs", "-o", "size=64k", "none", tmp_path)]
    line = error_line(start(mounted(small, cli("preprocess", "wear", cutters, tmp_path / "dataset"))))
    assert f"The disk is full, writing {tmp_path}/dataset/" in line
