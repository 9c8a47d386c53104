import gzip
import zipfile

import fsspec
import pytest

import millsight
from millsight.errors import MillsightError, UnusableFileError
from millsight.readers import LogOptions, read_cut, read_log
from millsight.readers.sources import list_source

CUT = b"1,2\n3,4\n"


def names(source):
    return [file.name for file in list_source(str(source))]


def test_natural_order_without_strays_or_outputs(write, tmp_path):
    kept = ["a [1]*/cut2.CSV", "a [1]*/cut10.csv.gz", "b/ü #1?.tsv"]
    strays = [
        ".DS_Store",
        "__MACOSX/a.csv",
        "b/._x.csv",
        "README.txt",
        "~$x.xlsx",
        "a.png",
        "out/.millsight",
        "out/x.csv",
    ]
    for name in kept + strays:
        write(CUT, name)
    assert names(tmp_path) == kept
    assert all(read_cut(file).values.tolist() == [[1, 3], [2, 4]] for file in list_source(str(tmp_path)))


def test_links_are_followed_but_not_in_circles(write, tmp_path):
    write(CUT, "real/1.csv")
    (tmp_path / "source").mkdir()
    (tmp_path / "source/tool").symlink_to(tmp_path / "real")
    (tmp_path / "real/loop").symlink_to(tmp_path / "source")
    assert names(tmp_path / "source") == ["tool/1.csv"]


def test_the_fingerprint_follows_the_content(write, tmp_path):
    write(CUT)
    before = list_source(str(tmp_path))
    assert list_source(str(tmp_path)) == before
    write(CUT * 2)
    assert list_source(str(tmp_path))[0].fingerprint != before[0].fingerprint


def test_archives(write, tmp_path):
    with zipfile.ZipFile(tmp_path / "plant.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("plant/m1/a.csv.gz", gzip.compress(b"time,power_w\n0,5\n"))
        archive.writestr("__MACOSX/plant/._a.csv", b"junk")
    write(b"PK\x03\x04 cut short", "torn.zip")
    member, torn = list_source(str(tmp_path))
    assert member.name == "plant.zip/plant/m1/a.csv.gz"
    assert names(tmp_path / "plant.zip") == ["plant/m1/a.csv.gz"]
    assert [(x.machine, x.values.tolist()) for x in read_log(member, LogOptions())] == [("m1", [5])]
    with pytest.raises(UnusableFileError):
        read_cut(torn)


def test_phm2010_in_its_zip_reads_as_unpacked(write, tmp_path):
    content = "".join(",".join(str(row * column) for column in range(1, 8)) + "\n" for row in range(9))
    with zipfile.ZipFile(tmp_path / "c1.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("c1/c1/c_1_001.csv", content)
    packed, plain = read_cut(list_source(str(tmp_path / "c1.zip"))[0]), read_cut(write(content))
    assert (packed.channels, packed.values.tolist()) == (plain.channels, plain.values.tolist())


def test_names_from_macos_match_those_typed_in_labels(write, tmp_path):
    write(CUT, "Fra\u0308se/1.csv")
    (file,) = list_source(str(tmp_path))
    assert (file.name, read_cut(file).counts) == ("Fräse/1.csv", {"rows": 2})


def test_any_fsspec_url():
    fsspec.filesystem("memory").pipe({"/sources-test/t[1]/1.csv": CUT, "/sources-test/notes.md": b""}, expand=False)
    (file,) = list_source("memory://sources-test")
    assert (file.name, read_cut(file).values.tolist()) == ("t[1]/1.csv", [[1, 3], [2, 4]])


def test_a_missing_or_empty_source(tmp_path):
    with pytest.raises(MillsightError, match="does not exist"):
        names(tmp_path / "nowhere")
    with pytest.raises(MillsightError, match="no data files"):
        millsight.preprocess("state", tmp_path, tmp_path / "dataset")
    assert not (tmp_path / "dataset").exists()


def test_rotated_logs_are_read_as_their_machines(write, tmp_path):
    log = b"time,power_w\n2026-01-05T00:00:00Z,5\n"
    rotated = ["mill.csv", "mill.csv.1", "mill.csv.2.gz", "mill.csv-20260105", "mill.log.2026-01-05", "mill.csv.old"]
    for name in [*rotated, "mill.csv.tmp", "mill.png.1"]:
        write(gzip.compress(log) if name.endswith(".gz") else log, name)
    read = {file.name: next(read_log(file, LogOptions())).machine for file in list_source(str(tmp_path))}
    assert read == dict.fromkeys(rotated, "mill")


def test_a_dangling_link_is_listed_with_its_problem(write, tmp_path):
    write(CUT, "a.csv")
    for name in ("b.csv", "share", "manual.pdf"):
        (tmp_path / name).symlink_to("nowhere")
    problems = {file.name: file.problem for file in list_source(str(tmp_path))}
    dangling = "is a link to nowhere: No such file or directory"
    assert problems == {"a.csv": "", "b.csv": dangling, "share": dangling}
