PYTHON ?= python3
# The interpreter itself, even if PYTHON is a link or belongs to an activated environment.
INTERPRETER := $(shell $(PYTHON) -c 'import os, sys; \
	(3, 11) <= sys.version_info[:2] <= (3, 14) and sys.stdout.write(os.path.realpath(sys._base_executable))')
ifeq ($(INTERPRETER),)
$(error Python 3.11 to 3.14 is needed, but "$(PYTHON) -V" says "$(shell $(PYTHON) -V 2>&1 || true)". \
	Name another, as in "make $(or $(MAKECMDGOALS),book) PYTHON=python3.13")
endif

# An environment works for one interpreter in one folder, so its stamp is named after both.
STAMP := .ready-$(firstword $(shell echo "$(INTERPRETER) $(CURDIR)" | cksum))
BIN := .venv/bin
READY := .venv/$(STAMP)
COPIES := _build/html/notebooks/binomlit-notebooks.zip
# This test keeps two cores busy by itself, so it runs apart from the other browser tests.
EVERY_CELL := tests/browser/test_every_cell.py
NODE_READY := tools/site/node_modules/.package-lock.json

# Notebook kernels are started by name, so the environment has to come first on the path.
export PATH := $(CURDIR)/$(BIN):$(PATH)
# The work is spread over processes; BLAS threads on top of them only compete.
export OPENBLAS_NUM_THREADS := 1
export OMP_NUM_THREADS := 1

.PHONY: book test lint lab refresh mutants coverage bench site test-browser test-install

# A progress bar would make a chapter's output depend on the speed of the machine.
book test refresh mutants site: export TQDM_DELAY := inf

book: $(READY)  ## Execute every chapter and build _build/html
	$(BIN)/python -m tools.site.book

test: lint  ## Run the chapters, the doctests and the unit tests
	$(BIN)/pytest -n auto --dist loadscope --nbval --nbval-current-env --doctest-modules \
		--ignore tests/browser --ignore tests/install book binomlit tests

lint: $(READY)  ## Check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lab: $(COPIES)  ## Open your own copies of the chapters in JupyterLab
	$(BIN)/python -m tools.site.notebooks.lab
	$(BIN)/jupyter trust notebooks/originals/*.ipynb
	$(BIN)/jupyter lab notebooks

refresh: $(READY)  ## Re-execute the outputs stored in the notebooks
	$(BIN)/python -m tools.site.refresh

mutants: $(READY)  ## Plant errors and misprints, and see the book catch them
	$(BIN)/python -m tools.mutants

coverage: $(READY)  ## Simulate how often each default interval covers the truth
	$(BIN)/python -m tools.coverage

bench: .venv-bench/$(STAMP)  ## Time the library against its peers, on all cores
	env -u OPENBLAS_NUM_THREADS -u OMP_NUM_THREADS .venv-bench/bin/python -m tools.bench $(ONLY)

site: $(READY) $(NODE_READY)  ## Build the book, the workbench and the PDF (needs npm and Chromium)
	$(BIN)/python -m tools.site

test-browser: $(READY) $(NODE_READY)  ## Open every page that `make site` built in Chromium
	$(BIN)/pytest $(EVERY_CELL)
	$(BIN)/pytest -n 2 --dist loadfile tests/browser --ignore $(EVERY_CELL)

test-install: $(READY)  ## Install the library outside the checkout and use it there
	$(BIN)/pytest tests/install

$(COPIES): $(READY) $(wildcard book/*.ipynb)
	$(BIN)/python -m tools.site.book

$(NODE_READY): tools/site/package-lock.json
	npm ci --prefix tools/site --ignore-scripts --no-audit --no-fund

# Made from nothing and stamped last, so that no part of a failed or older attempt is kept.
define environment
rm -rf $(@D)
"$(INTERPRETER)" -m venv $(@D)
$(@D)/bin/python -m pip install --quiet --requirement $< --editable .
touch $@
endef

$(READY): requirements.txt .venv/bin/python
	$(environment)

# The peers need other versions of NumPy, so they have an environment of their own.
.venv-bench/$(STAMP): tools/bench/requirements.txt .venv-bench/bin/python
	$(environment)

# An environment that has lost its Python is out of date.
.venv/bin/python .venv-bench/bin/python:
