PYTHON ?= python3
BIN := .venv/bin
PACKAGES := cli search tracking cluster trainers scoring model stages corpus spaces

.PHONY: demo test test-faults test-package lint benchmark

demo: .venv/installed
	$(BIN)/forebear demo --out runs/demo

test: .venv/installed
	$(BIN)/pytest

# These need root on Linux, for network namespaces and mounts, and `ip` from iproute2.
test-faults: .venv/installed .venv/seaweedfs
	PATH="$$PWD/.venv/seaweedfs/bin:$$PATH" $(BIN)/pytest -m slow

# Installs a wheel, and the last commit by its git URL, and runs the demo from each.
test-package: .venv/installed
	$(BIN)/pytest -m package

# mypy needs the checkout under the package's name.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	linked=$$(mktemp -d) && trap 'rm -r "$$linked"' EXIT && ln -s "$$PWD" "$$linked/forebear" && cd "$$linked" && \
	forebear/$(BIN)/mypy --config-file forebear/pyproject.toml $(PACKAGES:%=-p forebear.%)

# eole's own requirements would replace torch and add a web stack that training doesn't use.
benchmark: .venv/installed
	$(BIN)/pip install --quiet --no-deps eole==0.6.4 configargparse pyahocorasick pyonmttok rapidfuzz torch-optimi
	$(BIN)/python benchmarks/speed.py benchmarks/data --rounds 2

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[demo,dev]"
	touch $@

.venv/seaweedfs: | .venv/installed
	micromamba create --yes --quiet --prefix "$$PWD/$@" --channel conda-forge seaweedfs
