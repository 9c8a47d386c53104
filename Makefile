PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test check bench faults

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/millsight demo

test: setup
	$(BIN)/pytest

check: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: setup
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks.speed $(CASES)

faults: setup
	PATH=$$PATH:$(CURDIR)/.venv/tools/bin .ci/offline $(BIN)/pytest -m faults
