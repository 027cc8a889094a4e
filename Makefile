PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist worksteal

DEPLOY := tests/e2e/deploy
UNIT := tests/unit benchmarks/tests/unit
CORE := tests/e2e tests/integration $(UNIT) --ignore $(DEPLOY)
CONVERGENCE := tests/convergence benchmarks/tests/convergence

# Tests start hundreds of Python processes, and each would otherwise compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo lint test-unit test test-convergence test-convergence-quick test-reliability
.PHONY: test-deploy test-deploy-files test-deploy-image test-deploy-cluster test-all
.PHONY: benchmark-from-logs benchmark-gpu benchmark-search
.PHONY: benchmark benchmark-learning benchmark-scores benchmark-first-try benchmark-offline benchmark-chaos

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

# These tests compile hundreds of tiny updates, and with less optimisation that takes half the time.
# The reliability, cluster and convergence tests compile as a user's run does.
test test-unit: export XLA_FLAGS ?= --xla_backend_optimization_level=1 \
	--xla_llvm_disable_expensive_passes=true --xla_cpu_parallel_codegen_split_count=1 \
	--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters,xla_cpu_disable_loop_unrolling

# Three at a time keep two cores busy, since end-to-end tests spend much of their time waiting.
test: setup
	$(PYTEST) -n 3 $(CORE) -m "not (exhaustive or reliability)"

test-convergence: setup
	$(PYTEST) $(CONVERGENCE) -m "not exhaustive"

test-convergence-quick: setup
	$(BIN)/pytest $(CONVERGENCE) -k "[action-gap] or [goal-point] or a_plugin_bootstraps or the_shop_learns"

test-reliability: setup
	$(PYTEST) $(CORE) -m "reliability and not exhaustive"

test-deploy: test-deploy-files test-deploy-image test-deploy-cluster

test-deploy-files: setup
	$(BIN)/pytest $(DEPLOY) --ignore $(DEPLOY)/test_image.py --ignore $(DEPLOY)/cluster -m "not exhaustive"

test-deploy-image: setup
	$(BIN)/pytest $(DEPLOY)/test_image.py

test-deploy-cluster: setup
	$(BIN)/python -m tests.e2e.deploy.cluster -m "not exhaustive"

test-all: setup
	$(PYTEST) --ignore $(DEPLOY)
	$(BIN)/pytest $(DEPLOY) --ignore $(DEPLOY)/cluster
	$(BIN)/python -m tests.e2e.deploy.cluster

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: setup
	$(BIN)/python -m benchmarks.speed $(ROWS)

benchmark-gpu: setup
	$(BIN)/python -m benchmarks.gpu $(ROWS)

benchmark-learning: setup
	$(BIN)/python -m benchmarks.learning

benchmark-scores: setup
	$(BIN)/python -m benchmarks.scores; missed=$$?; \
	$(BIN)/python -m benchmarks.learning bits cartpole --seeds 0 1 2 && exit $$missed

benchmark-first-try: setup
	$(BIN)/python -m benchmarks.first_try

benchmark-offline: setup
	$(BIN)/python -m benchmarks.offline

benchmark-from-logs: setup
	$(BIN)/python -m benchmarks.from_logs

benchmark-search: setup
	$(BIN)/python -m benchmarks.search

benchmark-chaos: setup
	$(BIN)/python -m benchmarks.chaos
