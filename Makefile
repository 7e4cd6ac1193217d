PYTHON ?= python3
BIN := $(CURDIR)/.venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test lint export docs

# Train on the built-in sample and print some predictions.
demo: .venv/installed
	"$(BIN)/lowlm" demo

# Run the examples in the notebooks, then tests/. Each core gets a process, so each process gets one thread.
test: export OMP_NUM_THREADS = 1
test: .venv/installed
	"$(BIN)/nbdev-test" --n-workers 0
	"$(BIN)/pytest" -q --numprocesses auto --dist loadfile

lint: .venv/installed
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

# Write lowlm/ from the notebooks.
export: .venv/installed
	"$(BIN)/nbdev-clean"
	"$(BIN)/nbdev-export"

# Render the site into _docs/. Quarto must be on the path.
docs: .venv/installed
	PATH="$(BIN):$$PATH" "$(BIN)/nbdev-docs" --n-workers 0

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet --editable ".[dev]"
	echo done > $@
