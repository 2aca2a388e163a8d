PYTHON ?= python3
BIN := .venv/bin

.PHONY: ladder test benchmark

ladder: .venv/base
	$(BIN)/clln ladder

test: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q

benchmark: .venv/dev
	$(BIN)/python benchmarks/engine.py

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: .venv/base
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
