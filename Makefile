PYTHON ?= python3
BIN := .venv/bin
FOLDERS := core formats models batch topology cli

.PHONY: demo test lint lock peers

demo: .venv/installed
	$(BIN)/driftmill demo

test: .venv/installed
	scripts/test

# mypy and the import check need the folders under their installed name.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/types && ln -sfn ../.. build/types/driftmill
	cd build/types && ../../$(BIN)/mypy --config-file ../../pyproject.toml $(FOLDERS:%=driftmill/%)
	$(BIN)/python scripts/check_imports.py

lock: .venv/installed
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml -o requirements.lock

peers: .venv/installed
	$(BIN)/uv venv -q --allow-existing --python $(BIN)/python .venv-bench
	$(BIN)/uv pip install -q --compile-bytecode --python .venv-bench -r benchmarks/requirements.txt -e .

.venv/installed: pyproject.toml requirements.lock
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q --constraint requirements.lock uv
	$(BIN)/uv pip install -q --compile-bytecode --python .venv -r requirements.lock -e .
	touch $@
