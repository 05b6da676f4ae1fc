PYTHON ?= python3
BIN := .venv/bin
# tools/setup-programs puts MicroPython and the servers here.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test lint bench

demo: .venv/ready
	$(BIN)/motekin demo

test: .venv/ready
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# ONLY names one of tools/bench, with its arguments: make bench ONLY="cloud pages".
bench: .venv-bench/ready
	tools/bench/run $(ONLY)

.venv-bench/ready: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --disable-pip-version-check --editable ".[cloud,dev,bench]"
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[cloud,dev]"
	touch $@
