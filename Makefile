# Each target does its own set-up. It needs Python 3.10 or later and a C++ compiler.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# A worker for each core, and so one thread for each model.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal
JOBS ?= 2
BASE ?= HEAD
PYTHONS ?= python3.10 python3.15
# cython-lint starts pycodestyle by name.
export PATH := $(abspath $(BIN)):$(PATH)

# A Python module with a .pxd file beside it is compiled too.
READER_TYPES := $(wildcard cfgdecode/frontends/*/*.pxd)
CORE_SOURCES := $(wildcard cython_ext/*.pyx cython_ext/*/*) $(READER_TYPES) $(READER_TYPES:.pxd=.py)
INCLUDES = $(shell $(BIN)/python -c 'import numpy, sysconfig as s; print("-I", s.get_path("include"), "-I", numpy.get_include())')

MODEL := HuggingFaceTB/SmolLM2-135M-Instruct
PROMPT := Write an access policy named "reports": allow group analysts to read on bucket/reports, \
and deny anyone to delete on bucket/reports.

# A whole copy of the package in build/$(1)/lib, compiled with the flags $(2). The editable install is left alone.
build_aside = CXXFLAGS='$(2)' $(BIN)/python setup.py --quiet build --build-base build/$(1) --build-lib build/$(1)/lib
SANITIZERS := -O1 -g1 -fno-omit-frame-pointer -fno-wrapv -fsanitize=address,undefined -fno-sanitize-recover=all
# atheris's runtime has no handlers for these two checks.
FOR_ATHERIS := -fsanitize=fuzzer-no-link -fno-sanitize=vptr,function
# Python does not free everything at exit. With malloc, its own objects are checked too.
SANITIZED := ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
	PYTHONMALLOC=malloc PYTHONSAFEPATH=1
CORE_TESTS := tests/core tests/formats $(addprefix tests/frontends/,composition test_lalr.py test_regex.py)

# The parts of `make figures`, and the outside data, models and environments that they need.
FIGURES := $(addprefix figures-,masks memory generation peers client vllm answers sql strings)
MASKBENCH_IS := a checkout of github.com/guidance-ai/jsonschemabench, or a file of cases
SNIPS_IS := a checkout of github.com/sonos/nlu-benchmark, or a file of jobs
SPIDER_IS := a folder with questions.jsonl and the SQLite databases of Spider
GGUF_IS := a GGUF file of SmolLM2-360M-Instruct in Q8_0
LARGE_GGUF_IS := a GGUF file of SmolLM2-1.7B-Instruct in Q8_0
GGUF_PYTHON_IS := a Python with cfgdecode and llama-cpp-python, which `make test-hosts ARGS=llama_cpp` installs
VLLM_PYTHON_IS := a Python with cfgdecode and vLLM, which `make test-hosts ARGS=vllm` installs
GGUF_PYTHON ?= .venv-hosts/llama_cpp/bin/python
VLLM_PYTHON ?= .venv-hosts/vllm/bin/python
SCHEMAS ?= 1000
SKIP ?= 0
CHART ?= docs/speed.svg

.PHONY: sanitize sanitize-core fuzz test-gpu test-hosts test-runtimes test-install test-oldest test-pythons lint-workflows
.PHONY: test-plain test-tiny-cache test-no-shortcuts
.PHONY: demo test try-benchmarks try-scripts lint docs build bench figures $(FIGURES) bench-compare clean

demo: build
	@$(BIN)/cfgdecode generate --model $(MODEL) --grammar policy '$(PROMPT)'

# Only test-plain uses several cores. The other parts run beside it, with the short ones last, so that no core waits.
# The manual is built beforehand, because make would otherwise start lint, which needs it, after all the other parts.
test: docs
	$(MAKE) --jobs $(JOBS) --output-sync --assume-old docs \
	lint test-plain test-tiny-cache test-no-shortcuts try-benchmarks try-scripts

test-plain: $(VENV)/.dev
	$(PYTEST)

test-tiny-cache test-no-shortcuts: test-%: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -m "masks and not model" --$*

try-benchmarks: $(VENV)/.dev
	$(BIN)/pytest benchmarks --benchmark-disable -q

try-scripts: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/generation.py --quick
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/gpu.py --quick
	$(BIN)/python benchmarks/soak.py --quick
	$(BIN)/python fuzz/replay.py

lint: $(VENV)/.dev docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint cython_ext/*.pyx cython_ext/*/*.pxi $(READER_TYPES)
	$(BIN)/mypy
	mkdir -p build
	$(BIN)/cython --cplus --module-name cfgdecode._core cython_ext/_core.pyx --output-file build/ids.cpp
	$(CXX) -std=c++17 -fsyntax-only -w -DCFGDECODE_CHECK_IDS -Icython_ext $(INCLUDES) build/ids.cpp

# The manual as a site, in build/site. A broken link or anchor fails it.
docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

lint-workflows:
	actionlint .github/workflows/*.yml

sanitize-core: TESTS := $(CORE_TESTS)
sanitize sanitize-core: $(VENV)/.dev
	CC=gcc CXX=g++ $(call build_aside,sanitize,$(SANITIZERS))
	$(SANITIZED) PYTHONPATH=$(abspath build/sanitize/lib) \
	LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
	$(PYTEST) --capture=sys -m "not model" $(TESTS) $(ARGS)

# Only clang can instrument the core for libFuzzer. Without it, the Python code's coverage alone is the guide.
fuzz: $(VENV)/.fuzz
ifeq ($(shell command -v clang++),)
	$(BIN)/python fuzz/run.py $(ARGS)
else
	CC=clang CXX=clang++ $(call build_aside,fuzz,$(SANITIZERS) $(FOR_ATHERIS))
	$(filter-out PYTHONSAFEPATH=1,$(SANITIZED)) PYTHONPATH=$(abspath build/fuzz/lib) \
	LD_PRELOAD="$$($(BIN)/python -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so" \
	$(BIN)/python fuzz/run.py $(ARGS)
endif

# ARGS may name some of llama_cpp, mlx, outlines, sglang and vllm. vLLM needs about 8 GiB of memory.
test-hosts: build
	$(BIN)/python tests/hosts/real/run.py $(ARGS)

# `make test` runs the same tests on transformers.
test-runtimes: build
	$(BIN)/python tests/hosts/real/run.py --runtimes llama_cpp mlx $(ARGS)

# It installs nothing. PYTHON must have torch with CUDA, transformers, Cython, pytest and the package's dependencies.
test-gpu: BESIDE := PYTHONSAFEPATH=1 PYTHONPATH=$(abspath build/gpu/lib):$$PYTHONPATH HF_HUB_OFFLINE=1
test-gpu:
	$(PYTHON) -c 'import torch; raise SystemExit(None if torch.cuda.is_available() else "torch finds no CUDA device")'
	$(PYTHON) setup.py --quiet build --build-base build/gpu --build-lib build/gpu/lib
	$(BESIDE) $(PYTHON) -m pytest -q --confcutdir=tests/runtimes tests/runtimes/test_cuda.py $(ARGS)
	$(BESIDE) $(PYTHON) benchmarks/gpu.py

test-install:
	$(PYTHON) scripts/check_install.py

test-oldest: build
	$(BIN)/python scripts/check_versions.py --oldest -- $(ARGS)

test-pythons:
	for python in $(PYTHONS); do $(PYTHON) scripts/check_versions.py --python $$python -- $(ARGS) || exit; done

bench: $(VENV)/.dev
	$(BIN)/pytest benchmarks -q $(ARGS)

# Every table of docs/performance.md, and its chart. The parts run one after another, so that none disturbs another.
figures: $(addprefix needs-,MASKBENCH SNIPS SPIDER GGUF LARGE_GGUF GGUF_PYTHON VLLM_PYTHON)
	for part in $(FIGURES); do $(MAKE) --no-print-directory $$part || exit; done

figures-masks: needs-MASKBENCH $(VENV)/.figures
	$(BIN)/python benchmarks/maskbench.py '$(MASKBENCH)' --count $(SCHEMAS) --skip $(SKIP)
	mkdir -p build
	$(BIN)/pytest benchmarks -q --benchmark-json build/run.json --benchmark-quiet --peer-seconds 6 $(ARGS)
	$(BIN)/python benchmarks/chart.py build/run.json '$(CHART)'

figures-memory: $(VENV)/.dev
	$(BIN)/python benchmarks/soak.py

figures-generation: $(VENV)/.dev
	$(BIN)/python benchmarks/generation.py

figures-peers: needs-GGUF needs-GGUF_PYTHON build
	'$(GGUF_PYTHON)' benchmarks/peers.py '$(GGUF)' --rounds 2

figures-client: $(VENV)/.dev
	$(BIN)/python benchmarks/server_client.py

figures-vllm: needs-MASKBENCH needs-SNIPS needs-VLLM_PYTHON $(VENV)/.dev
	mkdir -p build
	$(BIN)/python benchmarks/record_outputs.py '$(MASKBENCH)' '$(SNIPS)' build/outputs.jsonl
	'$(VLLM_PYTHON)' benchmarks/vllm_drafts.py build/outputs.jsonl

figures-answers: needs-SNIPS $(VENV)/.dev
	$(BIN)/python benchmarks/slots.py '$(SNIPS)'

figures-sql: needs-SPIDER needs-GGUF needs-LARGE_GGUF needs-GGUF_PYTHON build
	'$(GGUF_PYTHON)' benchmarks/spider.py '$(SPIDER)' '$(GGUF)' '$(LARGE_GGUF)' --questions 150 50

figures-strings: needs-GGUF needs-GGUF_PYTHON build
	'$(GGUF_PYTHON)' benchmarks/strings_and_code.py '$(GGUF)'

# Stops with an error unless the variable % names a file or a folder that exists.
needs-%:
	@test -e '$($*)' || { echo 'Set $* to $($*_IS).$(if $($*), There is no $($*).)' >&2; exit 2; }

bench-compare: $(VENV)/.dev
	$(BIN)/python benchmarks/compare.py $(BASE) $(ARGS)

build: $(VENV)/.built

$(VENV)/.tools: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) 'setuptools>=77' Cython numpy
	touch $@

$(VENV)/.built: $(VENV)/.tools setup.py $(CORE_SOURCES)
	$(PIP) --no-build-isolation --editable '.[transformers]'
	touch $@

$(VENV)/.dev: $(VENV)/.built requirements-dev.txt
	$(PIP) --requirement requirements-dev.txt
	$(PIP) --no-deps llama-models mistral-common trl
	touch $@

$(VENV)/.figures: $(VENV)/.dev benchmarks/requirements.txt
	$(PIP) --requirement benchmarks/requirements.txt
	touch $@

$(VENV)/.fuzz: $(VENV)/.dev
	$(PIP) atheris
	touch $@

clean:
	rm -rf $(VENV) .venv-hosts build cfgdecode/*.so cfgdecode/frontends/*/*.so *.egg-info
