PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
LEARNING_ARGS ?= cma

.PHONY: demo test test-slow python39 lint docs bench learning

demo: .venv/.base
	$(BIN)/python examples/demo.py

test: .venv/.dev
	$(BIN)/pytest -n 2 -rfEs -m "not slow" $(PYTEST_ARGS)

test-slow: .venv/.dev
	$(BIN)/pytest -n 2 -rfEs -m slow $(PYTEST_ARGS)

# The tests of policy=process run an adapter in this environment, and skip without it.
python39: | $(BIN)/python
	.ci/environment 3.9 .venv/python39 'numpy<2'

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/mkdocs build --strict

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(SUITES)

learning: .venv/.train
	@$(BIN)/python -m benchmarks.learning $(LEARNING_ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/.base

.venv/.train: .venv/.dev
	$(BIN)/python -m pip install --quiet --editable ".[train]"
	touch $@
