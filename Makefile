# Everything runs in .venv, which is made on first use.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-slow lint benchmark docs

demo: $(INSTALLED)
	@echo "Running BERT over the built-in sample. The first time, this downloads it (440 MB)."
	$(BIN)/probe features build
	$(BIN)/probe run agreement
	@echo
	@echo "To compare runs in your browser: $(BIN)/probe ui"

# On tiny tables, Polars' threads cost more than they gain.
test: export POLARS_MAX_THREADS ?= 1
test: $(INSTALLED)
	$(PYTEST) -m "not (slow or browser)"

test-slow: $(INSTALLED)
	$(PYTEST) -m "slow or browser"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: $(INSTALLED)
	$(BIN)/pip install --quiet --no-deps neurox h5py minicons wonderwords
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(INSTALLED)
	$(BIN)/python -m tests.command_reference > docs/commands.md

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("layerprobe needs Python 3.11 or newer: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	@echo "Installing layerprobe, PyTorch and MLflow into .venv. This takes a few minutes, once."
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev,ray]"
	@# On all cores, where pip takes one. Some packages ship files for other Pythons, which fail.
	@$(BIN)/python -m compileall -qq -j 0 .venv/lib cli.py features probes || true
	@touch $@
