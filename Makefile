PYTHON ?= python3
BIN := .venv/bin
# tools/setup-programs puts MicroPython here.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test lint

demo: .venv/ready
	$(BIN)/motekin demo

test: .venv/ready
	$(BIN)/pytest -n auto

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[cloud,dev]"
	touch $@
