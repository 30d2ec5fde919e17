BIN := .venv/bin
PYTHON ?= python$(shell cat .python-version)
INSTALL := $(BIN)/pip install --quiet --no-compile -c constraints.txt

.PHONY: demo test check docs wheel lowest benchmark cuda

demo: .venv/installed
	$(BIN)/trajsim evaluate roundabout

# glibc would hand each large tensor's memory back to the system, and fault it in again.
test: export MALLOC_TOP_PAD_ = 268435456
test: .venv/installed
	$(BIN)/pytest -n 2 --dist worksteal

# import-linter and mypy need the plug-in folders inside the package, as a wheel has them.
check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/tree && mkdir -p build/tree && cp -r trajsim build/tree
	cp -r agents predictors scenarios build/tree/trajsim
	cd build/tree && ../../$(BIN)/lint-imports ../../pyproject.toml --no-cache
	cd build/tree && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache trajsim

docs: .venv/installed
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/site

# Installs the built wheel away from the checkout, and uses it with no data.
wheel: .venv/installed
	.ci/wheel

# Tests the lowest versions that pyproject.toml allows.
lowest: .venv/installed
	.ci/lowest

cuda: .venv/installed
	$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("there is no GPU")'
	$(BIN)/pytest -k cuda
	$(BIN)/python benchmarks/speed.py gpu models

benchmark: .venv/installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[peers]'
	$(BIN)/python benchmarks/speed.py

# torch takes a minute to unpack, so the other slow packages go in beside it.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --no-deps pyrvo imageio-ffmpeg numpy playwright pyarrow scipy & $(INSTALL) torch; wait
	$(INSTALL) -e '.[dev]'
	touch $@
