"""Imports point one way, and only pipelines and the cluster know Ray."""

import ast
import os
import re
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "platform" / "millsight"
LAYERS = [
    {"__init__", "__main__", "cli"},
    {"api"},
    {"pipelines"},
    {"cluster"},
    {"report", "simulate"},
    {"wear", "state", "outcome"},
    {"tasks"},
    {"training"},
    {"readers"},
    {"artifacts"},
    {"config"},
    {"filesystems"},
    {"arrays", "errors", "timezones", "vocabulary"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def part_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def test_imports_point_down_and_the_tasks_ignore_each_other():
    wrong = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in PACKAGE.rglob("*.py")
        for name in imports(path)
        if name.startswith("millsight.")
        and (DEPTH[other := name.split(".")[1]] < DEPTH[part_of(path)] or {other, part_of(path)} == {"wear", "state"})
    ]
    assert wrong == []


def test_no_import_cycle():
    """Imports for type checking, and those inside functions, count too."""
    paths = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    graph = {
        module: {each for name in imports(path) for each in (name, name.rpartition(".")[0])} & paths.keys()
        for module, path in paths.items()
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(paths)


def test_only_pipelines_and_cluster_import_ray():
    users = {part_of(path) for path in PACKAGE.rglob("*.py") for name in imports(path) if name.split(".")[0] == "ray"}
    assert users == {"pipelines", "cluster"}


@pytest.mark.parametrize(
    ("pattern", "files"),
    [
        (r"\.backward\(", ["loop.py"]),
        (r"\bray\.[\w.]*\b_\w|from ray.* import .*\b_", ["internals.py"]),
        (r"unittest|pickle\.", []),
    ],
)
def test_some_things_are_done_in_one_place_or_none(pattern, files):
    code = {path: re.sub(r'""".*?"""', "", path.read_text(), flags=re.S) for path in PACKAGE.rglob("*.py")}
    assert [path.name for path, text in code.items() if re.search(pattern, text)] == files


def test_an_edited_network_changes_the_key_of_stored_work(tmp_path):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    command = [sys.executable, "-c", "from millsight.artifacts.keys import key; print(key())"]
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}/models:{PACKAGE.parent}"}
    before = subprocess.check_output(command, env=environment)
    with (tmp_path / "models/millsight_models/unet.py").open("a") as file:
        file.write("WIDTH = 1")
    assert subprocess.check_output(command, env=environment) != before


def test_networks_import_only_torch():
    used = {name.split(".")[0] for path in (ROOT / "models").rglob("*.py") for name in imports(path)}
    assert used - sys.stdlib_module_names == {"torch"}


def test_platform_does_not_hide_the_standard_module():
    assert not (ROOT / "platform" / "__init__.py").exists()


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("millsight.cli", "numpy"),
        ("millsight.wear.task", "torch"),
        ("millsight.state.task", "torch"),
        ("millsight.pipelines.score", "ray"),
    ],
)
def test_heavy_libraries_wait_until_they_are_needed(module, absent):
    check = f"import sys, {module}; sys.exit({absent!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
