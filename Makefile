PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint gpu

demo: $(VENV)/installed
	$(BIN)/ctsel demo
	@echo; echo "To have ctsel on your PATH: . $(BIN)/activate"

test: $(VENV)/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu: $(VENV)/installed-dev
	$(BIN)/pytest -q tests/test_cuda.py
	$(BIN)/python benchmarks/compare.py --device cuda --scans 48 --only probability --only training

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
