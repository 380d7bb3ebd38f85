PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test test-engines lint

run: $(VENV)/.installed
	$(BIN)/malmoi run run_configs/quickstart.yaml

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 2 -m 'not engines'

test-engines: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m engines

lint: $(VENV)/.installed-dev build/links
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p malmoi.pipeline -p malmoi.transforms
	$(BIN)/mypy benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade pip

$(VENV)/.installed: pyproject.toml setup.py | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml setup.py | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed

# mypy and editors need the packages laid out as they install.
build/links:
	mkdir -p $@/malmoi
	ln -s ../../../pipeline ../../../transforms $@/malmoi/
