PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test test-engines test-patch-release lint

run: $(VENV)/.installed
	$(BIN)/malmoi run run_configs/quickstart.yaml

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 2 -m 'not engines'

test-engines: $(VENV)/.installed-dev build/engines/.built build/pandas2
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m engines --ignore tests/cluster
	tests/cluster/loopback $(BIN)/pytest --numprocesses 2 --dist loadfile tests/cluster

# Python's own archive readers change between patch releases. This needs micromamba.
test-patch-release: $(VENV)/.installed-dev build/python
	build/python/bin/python -c 'import site, sys; site.addsitedir(sys.argv.pop(1)); import pytest; sys.exit(pytest.main())' \
		$(VENV)/lib/python3.*/site-packages -m 'not engines' tests/transforms/sources/test_archives.py tests/transforms/sources/test_files.py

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

# Beam's job servers for Flink and Spark, with the engines themselves, and Prism.
build/engines/.built: $(wildcard tests/cluster/engines/pom.xml tests/cluster/engines/*/pom.xml)
	rm -rf build/engines
	mvn --quiet --batch-mode --file tests/cluster/engines --projects flink,spark dependency:copy-dependencies jar:jar
	GOBIN=$(CURDIR)/build/engines go install github.com/apache/beam/sdks/v2/go/cmd/prism@v2.78.0
	touch $@

# The notebook is tried with the older pandas too.
build/pandas2: | $(BIN)/pip
	$(BIN)/pip install --quiet --no-deps --target $@ 'pandas<3' pytz tzdata

build/python: | $(BIN)/pip
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge \
		python=$$($(BIN)/python -c 'import sys; print("%d.%d" % sys.version_info[:2])')

# mypy and editors need the packages laid out as they install.
build/links:
	mkdir -p $@/malmoi
	ln -s ../../../pipeline ../../../transforms $@/malmoi/
