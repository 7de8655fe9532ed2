PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# One release, so that a CPU build that is already at hand is taken.
TORCH ?= torch==2.13.0

.PHONY: demo test lint benchmark clean

demo: $(VENV)/.installed
	$(BIN)/ridgekit demo

test: $(VENV)/.dev
	$(BIN)/pytest -q -n 2 --dist loadgroup

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

SUITE ?= linear
benchmark: $(VENV)/.bench
	$(BIN)/python benchmarks/run.py $(SUITE)

clean:
	rm -rf $(VENV) dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev,dask]" "$(TORCH)"
	touch $@

$(VENV)/.bench: $(VENV)/.dev
	$(BIN)/python -m pip install -q -e ".[bench]"
	touch $@
