PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: setup demo test test-reliability test-deploy test-all lint benchmark benchmark-learning benchmark-scores benchmark-chaos

setup: .venv/.synced

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet "uv>=0.9,<1"

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --python .tools/bin/python
	touch $@

demo: setup
	$(BIN)/replayforge run examples/cartpole.yaml

test: setup
	$(BIN)/pytest -n 2 --dist worksteal -m "not (exhaustive or reliability or deploy or cluster)"

test-reliability: setup
	$(BIN)/pytest -n 2 --dist worksteal -m "reliability and not exhaustive"

test-deploy: setup
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "deploy and not exhaustive"
	$(BIN)/python -m tests.e2e.deploy.cluster -m "not exhaustive"

test-all: setup
	$(BIN)/pytest -n 2 --dist worksteal -m "not cluster"
	$(BIN)/python -m tests.e2e.deploy.cluster

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: setup
	$(BIN)/python -m benchmarks.speed $(ROWS)

benchmark-learning: setup
	$(BIN)/python -m benchmarks.learning

benchmark-scores: setup
	$(BIN)/python -m benchmarks.scores

benchmark-chaos: setup
	$(BIN)/python -m benchmarks.chaos
