# Everything here needs only python3 (3.11 or later) and make.
PYTHON ?= python3
BIN := .venv/bin
OFFLINE := $(BIN)/python tests/offline.py
# Tests wait about as long as they work, so two cores can keep four going.
SPREAD := -n 4 --dist loadfile --no-loadscope-reorder

.PHONY: run test test-on-ray test-long check notebooks bench chaos simulate

run: .venv/installed
	$(BIN)/shoal up examples/board

test: .venv/installed-dev
ifdef ARGS
	$(OFFLINE) $(BIN)/pytest $(ARGS)
else
	$(OFFLINE) $(BIN)/pytest -q -m 'not ray and not long' $(SPREAD)
	$(OFFLINE) $(BIN)/pytest -q -m 'ray and not long'
endif

test-on-ray: .venv/installed-dev
	SHOAL_TEST_ON=ray $(OFFLINE) $(BIN)/pytest -q -m 'ray and not long' $(ARGS)

test-long: .venv/installed-dev
	$(OFFLINE) $(BIN)/pytest -q -m long $(ARGS)

check: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: .venv/installed-notebooks
	$(BIN)/jupyter lab notebooks $(ARGS)

# With ARGS, those of shoal's own benchmarks. Without, shoal beside its peers.
ifdef ARGS
bench: .venv/installed-dev
	$(OFFLINE) $(BIN)/python -m bench $(ARGS)
else
bench: .venv/installed-dev .venv/installed-bench bench/peers/installed/done
	$(OFFLINE) $(BIN)/python -m bench.peers --plot build/peers.png
endif

bench/peers/installed/done: bench/peers/install.sh
	$<

# make chaos [MINUTES=5] [SEED=n] [ON=hosts|process], as docs/faults.md describes
chaos: .venv/installed-dev
	$(OFFLINE) $(BIN)/python -m tests.chaos $(MINUTES:%=--minutes %) $(SEED:%=--seed %) $(ON:%=--on %) $(ARGS)

SEEDS ?= 0:1000
simulate: .venv/installed-dev
	$(BIN)/python -m tests.consensus.simulator --seeds $(SEEDS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	@echo "Installing shoal and its libraries into .venv, which takes about a minute"
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@ .venv/installed
