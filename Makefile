PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# One release, so that a CPU build that is already at hand is taken.
TORCH ?= torch==2.13.0
LOWEST := $(VENV)/lowest
# The tests that lean on other libraries. The rest is arithmetic.
LOWEST_TESTS := tests/cli tests/data tests/linalg/test_threads.py tests/model tests/reading tests/report \
	tests/tuning/test_trees.py tests/tuning/test_levels_and_text.py

.PHONY: demo test test-lowest lint benchmark clean

demo: $(VENV)/.installed
	$(BIN)/ridgekit demo

test: $(VENV)/.dev
	$(BIN)/pytest -q -rfEs -n 2 --dist loadgroup

test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest -q -rfEs -n 2 --dist loadgroup $(LOWEST_TESTS)
# scikit-learn 1.6 imports its estimator checks only with this set, if array-api-compat is installed.
	SCIPY_ARRAY_API=1 $(LOWEST)/bin/pytest -q -n 2 tests/estimators -k linear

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

# Each dependency at the lowest version that pyproject.toml allows. Without torch: PyPI's build takes gigabytes.
$(LOWEST)/.installed: pyproject.toml $(VENV)/.dev
	rm -rf $(LOWEST)
	$(BIN)/uv venv -q --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install -q --python $(LOWEST) --resolution lowest-direct -r pyproject.toml --extra dask --extra onnx
	$(BIN)/uv pip install -q --python $(LOWEST) -e . duckdb hypothesis mpmath onnxruntime pytest pytest-xdist
	touch $@

$(VENV)/.bench: $(VENV)/.dev
	$(BIN)/python -m pip install -q -e ".[bench]"
	touch $@
