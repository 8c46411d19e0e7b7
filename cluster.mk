# The cluster of docker-compose.yml. It needs Compose 2 or later.
COMPOSE ?= docker compose
IN_CLIENT := $(COMPOSE) exec -T client

.PHONY: cluster-up cluster-demo cluster-down cluster-test cluster-wheels

cluster-up:
	$(COMPOSE) build
	$(COMPOSE) up --detach --wait

cluster-demo: cluster-up
	$(IN_CLIENT) python /app/examples/cluster.py tcp://scheduler:8786 --folder /data/demo
	@echo "The dashboard is at http://$$($(COMPOSE) port scheduler 8787)/status"
	@echo "The cluster is still running. 'make cluster-down' stops it."

cluster-down:
	$(COMPOSE) down

# A project and ports of its own keep the tests away from a cluster that is in use.
cluster-test: export COMPOSE_PROJECT_NAME = dasksplit-test
cluster-test: export BUILD_TARGET = test
cluster-test: export SCHEDULER_PORT = 0
cluster-test: export DASHBOARD_PORT = 0
cluster-test: export WORKERS = 2
cluster-test: export WORKER_THREADS = 1
cluster-test: export WORKER_MEMORY = 1GiB
cluster-test: $(VENV)/.test
	set -e; \
	trap '$(COMPOSE) down --volumes --timeout 3' EXIT; trap 'exit 130' INT TERM HUP; \
	$(COMPOSE) build; \
	$(COMPOSE) up --detach --wait; \
	$(IN_CLIENT) env DASKSPLIT_TEST_SCHEDULER=tcp://scheduler:8786 \
		pytest -q -m "" -p no:cacheprovider --basetemp /data/tests \
		/app/tests/cluster/test_worker_faults.py /app/tests/cluster/test_failed_writes.py \
		/app/tests/cluster/test_texts.py; \
	DASKSPLIT_TEST_COMPOSE='$(COMPOSE)' $(BIN)/python -m pytest -q -m "" tests/cluster/test_compose.py

# All that the Dockerfile installs. The host must match the image: Linux, and the same Python.
cluster-wheels: | $(BIN)/python
	$(BIN)/python -m pip download --quiet --constraint constraints.txt --dest build/wheels \
		".[s3]" bokeh scikit-learn xgboost-cpu hatchling pytest pytest-timeout hypothesis
