PYTHON ?= python3
BIN := .venv/bin
PROTOC = $(BIN)/python -m grpc_tools.protoc -Iproto proto/fencepost_proto/*.proto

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
	$(BIN)/pytest --numprocesses 3 --dist worksteal --ignore tests/shipping

lint: .venv/installed ## Check style, types, imports and the generated stubs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	out=$$(mktemp -d) && $(PROTOC) --python_out=$$out --pyi_out=$$out && \
	for stub in $$out/fencepost_proto/*; do cmp $$stub proto/$${stub#$$out/} || exit 1; done

proto: .venv/installed ## Regenerate the stubs from the .proto files
	$(PROTOC) --python_out=proto --pyi_out=proto

simulate: .venv/installed ## Run the simulator: make simulate SEEDS=10000 FIRST=0
	$(BIN)/python -m tests.simulator --first $(or $(FIRST),0) --seeds $(or $(SEEDS),10000)

test-install: .venv/installed ## Test the wheel and a git install in empty environments
	$(BIN)/pytest tests/shipping/test_install.py

test-compose: .venv/installed ## Test the compose cluster (needs Docker, debootstrap and root)
	$(BIN)/pytest tests/shipping/test_compose.py
