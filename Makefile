PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt

.PHONY: demo test lint bench cnn

demo: .venv/installed
	$(BIN)/segsweep demo

test: .venv/installed-dev
	$(BIN)/pytest

# mypy cannot follow the package-dir mapping, so it gets a folder of links.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/types/segsweep
	for folder in core cluster sweep dashboard; do ln -sfn ../../../$$folder build/types/segsweep/$$folder; done
	$(BIN)/mypy build/types/segsweep

bench: .venv/installed-dev .venv/installed-bench
	$(BIN)/python -m benchmarks $(ONLY)

# Through pip, which honours a machine's own settings for these large wheels.
cnn: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt --editable '.[cnn]'

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[$*]'
	touch $@
