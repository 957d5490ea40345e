PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint ops/constraints.txt --editable
SPECIFICATION := pyproject.toml ops/constraints.txt

.PHONY: demo install test lint test-faults test-kernels test-arm64 test-gpu test-vllm accuracy

demo: install
	$(BIN)/onrecord demo

install: $(VENV)/.installed

# Tests start hundreds of processes, each of which would otherwise compile the source again.
test: export PYTHONDONTWRITEBYTECODE =
test: $(VENV)/.installed-test
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# kill -9, on SQLite, on PostgreSQL and through PgBouncer.
KILLS ?= 200
test-faults: $(VENV)/.installed-test
	FAULT_KILLS=$(KILLS) $(BIN)/pytest --capture=no --verbose tests/faults/test_kills.py $(ARGS)

# The tables of docs/accuracy.md. The first run takes over an hour, and later ones minutes.
accuracy: install
	$(BIN)/python -m ops.accuracy $(ONRECORD_TEST_DATA) $(VENV)/accuracy-cache $(ARGS)

# The golden digests with every set of x86 instructions that this processor has.
test-kernels: $(VENV)/.installed-test
	ALL_KERNELS=1 $(BIN)/pytest --verbose -k other_instructions tests/inference/exact

# On a machine with CUDA: the torch back end against a CPU and transformers, then the contract.
RECEIPTS ?= $(ONRECORD_TEST_DATA)/receipts.jsonl
test-gpu: $(VENV)/.installed-test
	$(BIN)/python -m ops.numerics.device cuda $(RECEIPTS)
	$(BIN)/pytest --verbose -k cuda tests/inference/test_contract.py

test-arm64: install
	PYTHON=$(BIN)/python ops/arm64.sh

test-vllm: $(VENV)/vllm/.installed
	$(VENV)/vllm/bin/pytest -k vllm tests/inference/test_contract.py tests/e2e/test_vllm.py $(ARGS)

$(VENV)/vllm/.installed: pyproject.toml ops/vllm_cpu.sh
	PYTHON=$(PYTHON) ops/vllm_cpu.sh $(VENV)/vllm
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "onrecord needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(SPECIFICATION) | $(BIN)/python
	$(INSTALL) .
	@touch $@

$(VENV)/.installed-test: $(SPECIFICATION) | $(BIN)/python
	$(INSTALL) '.[ocr,test,lint]'
	@touch $@ $(VENV)/.installed
