# Every target installs what it needs into .venv. PYTHON must be Python 3.11, 3.12 or 3.13.
PYTHON ?= $(firstword $(foreach name,python3 python3.13 python3.12 python3.11,$(shell \
	$(name) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) and print("$(name)")' 2>/dev/null)))
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint wheel install constraints

demo: $(INSTALLED)
	@$(BIN)/em-pipeline demo
	@echo "(Here the command is $(BIN)/em-pipeline.)"

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

wheel: $(INSTALLED)
	rm -rf build dist
	$(BIN)/python -m build --wheel

install: $(INSTALLED)

$(BIN)/pip:
	$(if $(PYTHON),,$(error Install Python 3.11, 3.12 or 3.13, or name it: make PYTHON=/path/to/python))
	@$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv, which takes a few minutes the first time"
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@

# Pins the versions that are installed now.
constraints:
	(echo "# The tested versions. Written by \`make constraints\`."; \
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//') > constraints.txt
