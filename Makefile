PYTHON ?= python3
BIN := .venv/bin
FOLDERS := core formats models batch topology cli
QUICK := -q -m quick -p no:cacheprovider --ignore tests/topology/test_accidents.py

.PHONY: demo test test-lowest test-bounds lint lock peers

demo: .venv/installed
	$(BIN)/driftmill demo

test: .venv/installed
	scripts/test --numprocesses 2 --dist loadfile

# The quick tests, which need no server, browser or data set, on the oldest libraries that pyproject.toml allows.
test-lowest: .venv/installed
	$(BIN)/uv venv -q --clear --python $(BIN)/python build/lowest
	$(BIN)/uv pip install -q --python build/lowest --resolution lowest-direct -e .
	$(BIN)/uv pip freeze -q --python build/lowest --exclude-editable > build/lowest/versions.txt
	$(BIN)/uv pip install -q --python build/lowest --constraint build/lowest/versions.txt -e '.[dev]'
	NUMBA_CACHE_DIR=$(CURDIR)/build/lowest/kernels build/lowest/bin/pytest $(QUICK)

# The kernels' tests, with every index checked.
test-bounds: .venv/installed
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest $(QUICK) tests/batch tests/models tests/formats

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
