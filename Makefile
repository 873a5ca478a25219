PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

# PyTorch goes in first and alone, so that no other package chooses its build.
.venv/ready: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$$(grep '^torch==' requirements.txt)"
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

demo: .venv/ready
	mkdir -p demo
	$(BIN)/reknit simulate periodontal -o demo/cohort.csv
	$(BIN)/reknit impute demo/cohort.csv -o demo/filled.csv --report demo/report.html

test: .venv/ready
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
