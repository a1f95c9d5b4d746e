PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs

demo: .venv/ready
	$(BIN)/python examples/thompson.py
	$(BIN)/python examples/tiger.py

test: .venv/ready
	$(BIN)/pytest -n 2

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p bayesbandit
	$(BIN)/lint-imports

docs: .venv/ready
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[docs]'
	$(BIN)/mkdocs build --strict

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
