PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST ?= build/lowest
# A folder that `make wheels` has filled. With it, `make gpu` needs no network.
WHEELS ?=
GPU := $(if $(WHEELS),build/offline,$(VENV))
GPU_TOOLS := pytest hypothesis SimpleITK

.PHONY: demo test lint lowest gpu wheels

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

lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest -q -n 2 --dist loadfile

gpu: $(GPU)/installed-dev
	$(GPU)/bin/python -m pytest -q tests/test_cuda.py
	$(GPU)/bin/python benchmarks/compare.py --device cuda --scans 48 --only probability --only training

wheels: | $(BIN)/pip
	$(BIN)/pip wheel --quiet --wheel-dir $(or $(WHEELS),build/wheels) . $(GPU_TOOLS) pip hatchling editables

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# Each of ctsel's own dependencies at the lowest version that pyproject.toml admits.
$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip compile --python $(LOWEST) --resolution lowest-direct --no-deps \
		--extra cluster --extra pacs pyproject.toml > $(LOWEST)/versions.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --constraint $(LOWEST)/versions.txt \
		--editable ".[dev]"
	touch $@

# It sees $(PYTHON)'s packages, so that a PyTorch that suits the GPU's driver is kept.
build/offline/installed-dev: pyproject.toml
	$(PYTHON) -m venv --without-pip $(@D)
	$(PYTHON) -c 'import site; print(*site.getsitepackages(), sep="\n")' \
		> "$$(echo $(@D)/lib/python3*/site-packages)/outer.pth"
	$(@D)/bin/python $(lastword $(wildcard $(WHEELS)/pip-*.whl))/pip install --quiet --no-index --find-links $(WHEELS) \
		--editable . $(GPU_TOOLS)
	touch $@
