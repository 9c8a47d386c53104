PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
WITH_TOOLS := PATH="$$PATH:$(CURDIR)/.venv/tools/bin"
# Tests that start no Ray, S3 server or browser, and train no network.
QUICK := tests/readers/test_cuts.py tests/readers/test_labels.py tests/readers/test_sources.py tests/readers/test_forms.py \
	tests/state/test_levels.py tests/wear/test_features.py tests/wear/test_life.py tests/wear/test_upkeep.py \
	tests/test_api.py tests/test_layout.py

.PHONY: setup demo test quick check bench faults

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/millsight demo

test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

quick: setup
	$(BIN)/ruff check
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(QUICK)

check: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: setup
	@# One of the alternatives needs Numba, which needs an older NumPy.
	grep -v ^numpy= constraints.txt > .venv/bench.txt
	$(BIN)/pip install --quiet --constraint .venv/bench.txt --editable '.[bench]'
	$(WITH_TOOLS) $(BIN)/python -m benchmarks.speed $(CASES)

faults: setup
	$(WITH_TOOLS) .ci/offline $(BIN)/pytest -m faults
