PYTHON ?= python3
BIN := .venv/bin
# $(call protoc,FOLDER,OUT) generates the stubs of FOLDER's .proto files.
protoc = $(BIN)/python -m grpc_tools.protoc -I$(1) --python_out=$(2) --pyi_out=$(2) $(1)/*/*.proto

# The tests start hundreds of processes, and each would compile every module afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test lint proto simulate test-install test-compose

help: ## List these targets
	@grep -E '^[a-z-]+:.*##' Makefile | sed -E 's/:.*## /\t/' | expand -t 14

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: .venv/installed ## Start three voters and show what they promise
	@$(BIN)/fencepost-bench demo

test: .venv/installed ## Run the tests
	$(BIN)/pytest --numprocesses 4 --dist worksteal --ignore tests/shipping

lint: .venv/installed ## Check style, types, imports and the generated stubs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	for folder in proto bench; do out=$$(mktemp -d) && $(call protoc,$$folder,$$out) || exit 1; \
	for stub in $$out/*/*; do cmp $$stub $$folder/$${stub#$$out/} || exit 1; done; done

proto: .venv/installed ## Regenerate the stubs from the .proto files
	$(call protoc,proto,proto)
	$(call protoc,bench,bench)

simulate: .venv/installed ## Run the simulator: make simulate SEEDS=10000 FIRST=0
	$(BIN)/python -m tests.simulator --first $(or $(FIRST),0) --seeds $(or $(SEEDS),10000)

test-install: .venv/installed ## Test the wheel and a git install in empty environments
	$(BIN)/pytest tests/shipping/test_install.py

test-compose: .venv/installed ## Test the compose cluster (needs Docker, debootstrap and root)
	$(BIN)/pytest tests/shipping/test_compose.py
