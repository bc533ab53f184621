PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint bench bench-setup bench-options bench-large clean

demo: $(VENV)/.base
	$(BIN)/fcaudit score examples/sales.parquet --grain sku-week

test: $(VENV)/.dev
	$(BIN)/pytest -q -n 2

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --platform linux
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports --no-cache

# BASELINE=path/to/fcaudit times another build beside this one, on plain tables and snapshots.
BASELINE_OPTION = $(if $(BASELINE),--baseline "$(BASELINE)")

# Under PYTHONDONTWRITEBYTECODE, every timed run would otherwise compile the edited modules.
bench-setup: $(VENV)/.bench
	$(BIN)/python -m compileall -q src

bench: bench-setup
	$(BIN)/python benchmarks/plain_tables.py $(BASELINE_OPTION)
	$(BIN)/python benchmarks/snapshots.py $(BASELINE_OPTION)
	$(BIN)/python benchmarks/screen_speed.py
	$(BIN)/python benchmarks/small_inputs.py
	$(BIN)/python benchmarks/monthly_exports.py

bench-options: bench-setup
	$(BIN)/python benchmarks/options_and_sources.py
	$(BIN)/python benchmarks/options_and_sources.py --rows 36400

bench-large: bench-setup
	$(BIN)/python benchmarks/large_tables.py

clean:
	rm -rf $(VENV) build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[$*]'
	$(BIN)/python -m compileall -q src
	touch $@
