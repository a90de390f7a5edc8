# Each target does its own set-up. It needs Python 3.10 or later and a C++ compiler.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
BASE ?= HEAD
# cython-lint starts pycodestyle by name.
export PATH := $(abspath $(BIN)):$(PATH)

MODEL := HuggingFaceTB/SmolLM2-135M-Instruct
PROMPT := Write an access policy named "reports": allow group analysts to read on bucket/reports, \
and deny anyone to delete on bucket/reports.

.PHONY: demo test lint build bench bench-compare clean

demo: build
	@$(BIN)/cfgdecode generate --model $(MODEL) --grammar policy '$(PROMPT)'

test: lint
	$(BIN)/pytest benchmarks --benchmark-disable -q
	$(BIN)/python benchmarks/generation.py --quick
	$(BIN)/pytest -q -m "not model" --tiny-cache
	$(BIN)/pytest -q -m "not model" --no-shortcuts
	$(BIN)/pytest -q

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint cython_ext/*.pyx cython_ext/*.pxi
	$(BIN)/mypy

bench: $(VENV)/.dev
	$(BIN)/pytest benchmarks -q $(ARGS)

bench-compare: $(VENV)/.dev
	$(BIN)/python benchmarks/compare.py $(BASE) $(ARGS)

build: $(VENV)/.built

$(VENV)/.tools: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) 'setuptools>=77' Cython numpy
	touch $@

$(VENV)/.built: $(VENV)/.tools setup.py $(wildcard cython_ext/*)
	$(PIP) --no-build-isolation --editable '.[transformers]'
	touch $@

$(VENV)/.dev: $(VENV)/.built requirements-dev.txt
	$(PIP) --requirement requirements-dev.txt
	$(PIP) --no-deps llama-models mistral-common
	touch $@

clean:
	rm -rf $(VENV) build cfgdecode/*.so *.egg-info
