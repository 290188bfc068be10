SHELL := bash
.SHELLFLAGS := -o pipefail -c

PYTHON ?= python3
# Another Python needs an environment of its own: make test PYTHON=python3.14 VENV=.venv-3.14
VENV ?= .venv
BIN := $(VENV)/bin
# The tests often wait for elections and leases, so more of them run at once than there are cores.
WORKERS ?= 5
PYTEST_FLAGS := --numprocesses $(WORKERS) --dist worksteal
# The tests that lean hardest on a dependency: gRPC, TLS, the command line, metrics and plots.
LOWEST_TESTS := tests/bench tests/cli tests/client tests/consensus tests/storage \
	$(addprefix tests/service/test_,access.py authority.py monitoring.py operations.py)

# Stubs need a protobuf as new as their generator's, so it is held back, in its own environment.
GENERATOR := grpcio-tools==1.68.0
# $(call protoc,FOLDER,OUT) generates the stubs of FOLDER's .proto files.
protoc = .venv-protoc/bin/python -m grpc_tools.protoc -I$(1) --python_out=$(2) --pyi_out=$(2) \
	$$(find $(1) -name '*.proto')
api_reference = $(BIN)/python tools/api_reference.py

# The tests start hundreds of processes, and each would compile every module afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test lint proto docs simulate test-lowest test-upgrade test-install test-containers \
	test-compose test-chart test-outside test-rust native

help: ## List these targets
	@grep -E '^[a-z-]+:.*##' Makefile | sed -E 's/:.*## /\t/' | expand -t 17

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

.venv-lowest/installed: pyproject.toml tools/lowest_versions.py
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) tools/lowest_versions.py > .venv-lowest/pins.txt
	.venv-lowest/bin/pip install --quiet --requirement .venv-lowest/pins.txt --editable '.[test]'
	touch $@

.venv-protoc/installed: Makefile
	$(PYTHON) -m venv .venv-protoc
	.venv-protoc/bin/pip install --quiet $(GENERATOR)
	touch $@

demo: $(VENV)/installed ## Run a gateway's pods on three voters, and kill some
	@$(BIN)/fencepost-bench demo $(BIN)/python examples/gateway.py

test: $(VENV)/installed ## Run the tests
	$(BIN)/pytest $(PYTEST_FLAGS) --ignore tests/shipping --ignore tests/rust \
		--ignore tests/outside

lint: $(VENV)/installed .venv-protoc/installed ## Check style, types, imports and generated files
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(api_reference) | diff docs/api.md - || { echo 'Run make docs.'; exit 1; }
	for folder in proto bench; do out=$$(mktemp -d) && $(call protoc,$$folder,$$out) || exit 1; \
	for stub in $$(find $$out -type f); do cmp $$stub $$folder/$${stub#$$out/} || exit 1; done; done

proto: .venv-protoc/installed ## Regenerate the stubs from the .proto files
	$(call protoc,proto,proto)
	$(call protoc,bench,bench)

docs: $(VENV)/installed ## Regenerate docs/api.md from the docstrings
	$(api_reference) > docs/api.md

simulate: $(VENV)/installed ## Run the simulator: make simulate SEEDS=10000 FIRST=0
	$(BIN)/python -m tests.simulator --first $(or $(FIRST),0) --seeds $(or $(SEEDS),10000)

test-rust: $(VENV)/installed ## Check and test the Rust client (needs cargo)
	cd clients/rust && cargo fmt --all --check
	cd clients/rust && cargo clippy --workspace --all-targets -- --deny warnings
	cd clients/rust && PATH="$(abspath $(BIN)):$$PATH" cargo test
	cd clients/rust && cargo package --allow-dirty
	$(BIN)/pytest tests/rust

native: ## Build the benchmarks' Rust programs (needs cargo, and protoc for etcd's client)
	cd clients/rust/bench && cargo clippy --all-features -- --deny warnings
	cd clients/rust/bench && cargo build --release --all-features

test-outside: $(VENV)/installed ## Test beside chromium, etcd and tooz's suite (needs chromedriver, etcdctl)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[outside]'
	$(BIN)/pytest --numprocesses 2 tests/outside

test-lowest: .venv-lowest/installed ## Test with the lowest declared version of each dependency
	.venv-lowest/bin/pytest $(PYTEST_FLAGS) $(LOWEST_TESTS)

test-upgrade: $(VENV)/installed ## Test a rolling upgrade from the last release
	$(BIN)/pytest tests/shipping/test_upgrade.py

test-install: $(VENV)/installed ## Test the wheel and a git install in empty environments
	$(BIN)/pytest tests/shipping/test_install.py

test-containers: $(VENV)/installed ## The next two, on one build of the images
	$(BIN)/pytest tests/shipping/test_compose.py tests/shipping/test_chart*.py

test-compose: $(VENV)/installed ## Test compose (needs Docker, Compose 2.20, debootstrap and root)
	$(BIN)/pytest tests/shipping/test_compose.py

test-chart: $(VENV)/installed ## Test the chart on a real Kubernetes (needs what .ci/run installs for it)
	$(BIN)/pytest tests/shipping/test_chart*.py
