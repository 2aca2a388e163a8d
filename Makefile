PYTHON ?= python3
BIN := .venv/bin
# Python compiles the few modules that are used, when it first imports them.
INSTALL := $(BIN)/pip install --quiet --no-compile --editable
unexport PYTHONDONTWRITEBYTECODE

.PHONY: ladder test lint pytest benchmark ngspice

ladder: .venv/base
	$(BIN)/clln ladder

test:
	@$(MAKE) --no-print-directory --jobs=2 lint pytest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The first line compiles the engine, or else every worker would.
pytest: .venv/dev ngspice
	$(BIN)/python -c "import clln; clln.solve(clln.lattice(4), 2.33, {0: 0.1})"
	$(BIN)/pytest -q --numprocesses=auto --maxprocesses=4 --dist=worksteal

benchmark: .venv/dev ngspice
	$(BIN)/python benchmarks/engine.py
	$(BIN)/python benchmarks/ngspice.py

# If this cannot install it, the tests that need ngspice are skipped, or fail when CI=true.
ngspice:
	@command -v ngspice >/dev/null || { \
		apt="$$([ "$$(id -u)" = 0 ] || echo sudo) env DEBIAN_FRONTEND=noninteractive apt-get"; \
		$$apt update -qq; $$apt install -qq -y --no-install-recommends ngspice; \
	} || echo "Could not install ngspice. Install it with your package manager." >&2

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[dev,digital]' torch==2.13.0
	touch $@ .venv/base
