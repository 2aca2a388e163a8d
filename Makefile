PYTHON ?= python3
BIN := .venv/bin

.PHONY: ladder test benchmark ngspice

ladder: .venv/base
	$(BIN)/clln ladder

test: .venv/dev ngspice
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q

benchmark: .venv/dev ngspice
	$(BIN)/python benchmarks/engine.py
	$(BIN)/python benchmarks/ngspice.py

# If this cannot install it, the tests that need ngspice are skipped, or fail when CI=true.
ngspice:
	@command -v ngspice >/dev/null || { \
		apt="$$([ "$$(id -u)" = 0 ] || echo sudo) env DEBIAN_FRONTEND=noninteractive apt-get"; \
		$$apt update -qq; $$apt install -qq -y --no-install-recommends ngspice; \
	} || echo "Could not install ngspice. Install it with your package manager." >&2

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: .venv/base
	$(BIN)/pip install --quiet --editable '.[dev,digital]' torch==2.13.0
	touch $@
