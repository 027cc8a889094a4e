PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist worksteal

UNIT := tests/unit benchmarks/tests/unit
CORE := $(UNIT) tests/integration tests/e2e --ignore tests/e2e/deploy
CONVERGENCE := tests/convergence benchmarks/tests/convergence
DEPLOY := tests/e2e/deploy --ignore tests/e2e/deploy/cluster

.PHONY: setup demo lint test-unit test test-convergence test-reliability test-deploy test-all
.PHONY: benchmark benchmark-learning benchmark-scores benchmark-chaos

setup: .venv/.synced

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet "uv>=0.9,<1"

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --python .tools/bin/python
	touch $@

demo: setup
	$(BIN)/replayforge run examples/cartpole.yaml

test-unit: setup
	$(PYTEST) $(UNIT) -m "not exhaustive"

test: setup
	$(PYTEST) $(CORE) -m "not (exhaustive or reliability)"

test-convergence: setup
	$(PYTEST) $(CONVERGENCE) -m "not exhaustive"

test-reliability: setup
	$(PYTEST) $(CORE) -m "reliability and not exhaustive"

test-deploy: setup
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(DEPLOY) -m "not exhaustive"
	$(BIN)/python -m tests.e2e.deploy.cluster -m "not exhaustive"

test-all: setup
	$(PYTEST) --ignore tests/e2e/deploy/cluster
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
