"""Imports point one way, and only the stages know Ray."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "platform" / "millsight"
LAYERS = [
    {"__init__", "__main__", "cli"},
    {"api"},
    {"demonstration"},
    {"stages"},
    {"report", "simulate", "plant"},
    {"wear", "state"},
    {"learning", "task", "history", "outcome"},
    {"files"},
    {"settings"},
    {"arrays", "errors", "vocabulary"},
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


def test_only_stages_import_ray():
    users = {part_of(path) for path in PACKAGE.rglob("*.py") for name in imports(path) if name.split(".")[0] == "ray"}
    assert users == {"stages"}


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
        ("millsight.stages.score", "ray"),
    ],
)
def test_heavy_libraries_wait_until_they_are_needed(module, absent):
    check = f"import sys, {module}; sys.exit({absent!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
