# Every target sets up what it needs. To choose the interpreter: make PYTHON=python3.12 demo
PYTHON ?= python3
BIN := .venv/bin
INSTALLER ?= $(BIN)/python -m pip install --disable-pip-version-check

# Invented, so the model cannot have seen them.
DEMO_WORDS := blorping snarkle trellington plimbish quenzify

# pip must not install into one environment twice at once.
.NOTPARALLEL:
.PHONY: install demo test test-all lint docs

install: .venv/.installed-demo
	@echo "Installed. To put the commands on your PATH: source $(BIN)/activate"

demo: .venv/.installed-demo
	$(BIN)/tfengine_train --config demo --model_dir runs/demo
	@printf '%s\n' $(DEMO_WORDS) > runs/demo/words.txt
	$(BIN)/tfengine_predict --model_dir runs/demo < runs/demo/words.txt > runs/demo/sounds.txt
	@printf '\nWords that are in no part of the dictionary:\n'
	@paste runs/demo/words.txt runs/demo/sounds.txt | awk -F '\t' '{ printf "  %-13s%s\n", $$1, $$2 }'

# Each worker loads its own TensorFlow, so more than four cost more than they save.
PYTEST := $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist worksteal

test: .venv/.installed-test
	$(PYTEST) -m 'not slow'

test-all: .venv/.installed-test-all
	$(PYTEST)

lint: .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Writes docs/reference.md and configs/schema.json from the option classes.
docs: .venv/.installed-test
	$(BIN)/python -m scripts.generate_docs

# One stamp for each extra in pyproject.toml.
.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(INSTALLER) --editable '.[$*]'
	@touch $@

# pip arrives last, so a failed attempt is made again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null || { \
	  echo "tfengine needs Python 3.11 or newer. '$(PYTHON) --version' says: $$($(PYTHON) --version 2>&1)"; \
	  echo "Name another interpreter, as in: make PYTHON=python3.11 $(MAKECMDGOALS)"; \
	  exit 1; } >&2
	$(PYTHON) -m venv .venv
