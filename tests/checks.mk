# The targets that check lakedex. test needs only Debian's packages, and lint also tools from npm.
# interop and bench run beside other programs, which they install from conda-forge with micromamba.
export PEERS ?= $(CURDIR)/build/peers
export DATA ?= $(CURDIR)/build/data
export LAKEDEX_BINARY := $(CURDIR)/$(OUT)/lakedex
export PYTHONDONTWRITEBYTECODE := 1

.PHONY: test lint format interop interop-quick bench

test: $(OUT)/lakedex $(OUT)/lakedex-faulty unit
	@$(PYTHON) tests/sql/run.py
	@$(PYTHON) -m pytest -q --numprocesses=3 --dist=loadfile tests/e2e

# The service's own objects, with a way to fail their allocations, reads, writes and syncs.
WRAPPED := main memory_alloc memory_alloc_zeroed memory_alloc_small memory_grow \
    memory_has_room spill_append
$(OUT)/lakedex-faulty: $(OUT)/objects/tests/faults/inject.o $(SERVICE_OBJECTS) $(OUT)/liblakedex.a
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) $(WRAPPED:%=-Wl,--wrap=%) $^ $(LDLIBS) -o $@

# `make test` runs these three at a small size. SEED picks other random choices.
.PHONY: test-kill test-faults test-soak test-races
test-kill test-faults test-soak: test-%: $(OUT)/lakedex $(OUT)/lakedex-faulty
	FULL_SIZE=1 $(PYTHON) -m pytest -q tests/e2e/test_$*.py

test-races:
	@$(MAKE) --no-print-directory SANITIZE=thread build/thread/lakedex build/thread/tests/unit/json_test
	build/thread/tests/unit/json_test
	LAKEDEX_BINARY=build/thread/lakedex $(PYTHON) -m pytest -q tests/e2e/test_soak.py

C_FILES := $(shell find api base catalog engine scheduler service tests -name '*.[ch]' -o -name '*.inc')

build/tidy/%.c.ok: %.c .clang-tidy $(filter-out %.c,$(C_FILES))
	@clang-tidy --quiet $< -- $(LANGUAGE) 2>&1 | { ! grep -v 'warnings\? generated'; }
	@mkdir -p $(@D) && touch $@

NODE_TOOLS := build/node/node_modules
export NODE_PATH := $(CURDIR)/$(NODE_TOOLS)

$(NODE_TOOLS): tests/node/package.json
	mkdir -p $(@D) && cp $< $(@D) && cd $(@D) && npm install --ignore-scripts --no-audit --no-fund
	@touch $@

.PHONY: lint-web interop-client interop-browser interop-airflow interop-delta
lint-web: $(NODE_TOOLS)
	$</.bin/eslint .
	$</.bin/tsc --project tests/node
	REDOCLY_TELEMETRY=off REDOCLY_SUPPRESS_UPDATE_NOTICE=true \
	    $</.bin/redocly lint --config tests/node/redocly.yaml openapi.yaml

lint: lint-web $(patsubst %,build/tidy/%.ok,$(filter %.c,$(C_FILES)))
	clang-format --dry-run --Werror $(C_FILES)
	$(PYTHON) scripts/check_includes.py
	$(PYTHON) -m flake8
	$(PYTHON) -m mypy --strict --implicit-reexport --ignore-missing-imports --cache-dir=build/mypy bench scripts
	shellcheck .ci/run scripts/*.sh examples/*.sh packaging/post* packaging/prerm

format:
	clang-format -i $(C_FILES)

# DuckDB 1.1.3 has the TPC generators built in; the newest DuckDB is the peer for speed.
NEW_PYTHON := $(PEERS)/new/bin/python
SPARK_PYTHON := $(PEERS)/spark/bin/python
LAKE_PYTHON := $(PEERS)/lake/bin/python
DELTA_PYTHON := $(PEERS)/delta/bin/python
S3_PYTHON := $(PEERS)/s3/bin/python
PEER_PYTHON_VERSION := 3.12
CREATE_PEER = mkdir -p $(PEERS) && flock $(PEERS) \
    micromamba create --yes --quiet --override-channels -c conda-forge -p $(@:/bin/python=) \
    python=$(PEER_PYTHON_VERSION)

$(NEW_PYTHON):
	$(CREATE_PEER) python-duckdb pyarrow polars pandas hypothesis pytest

$(SPARK_PYTHON):
	$(CREATE_PEER) pyspark=4.1 openjdk=17 python-duckdb=1.1.3

# No one version of Python has builds of both deltalake and pyiceberg.
$(DELTA_PYTHON):
	$(CREATE_PEER) 'deltalake>=1.4' pyarrow python-duckdb pytest

$(LAKE_PYTHON): PEER_PYTHON_VERSION := 3.13
$(LAKE_PYTHON):
	$(CREATE_PEER) pyiceberg sqlalchemy pyarrow pytest

$(S3_PYTHON):
	$(CREATE_PEER) minio-server python-duckdb duckdb-extension-httpfs

$(PEERS)/airflow/bin/python:
	$(CREATE_PEER) apache-airflow=3.1.8 'sqlalchemy<2.1'

$(DATA)/vega/package:
	mkdir -p $(@D) && cd $(@D) && tar xzf "$$(npm pack --silent vega-datasets@3)"

# These are folders such as tpch-1, for a suite and a scale.
$(DATA)/%/tables: | $(NEW_PYTHON) $(SPARK_PYTHON)
	$(SPARK_PYTHON) tests/interop/tpc_generate.py generate $(subst -, ,$*) $(@D)
	$(NEW_PYTHON) tests/interop/tpc_generate.py rewrite $(subst -, ,$*) $(@D)

$(DATA)/%/answers: | $(DATA)/%/tables
	$(SPARK_PYTHON) tests/interop/tpc_generate.py answer $(subst -, ,$*) $(@D)

define check_tpc
$(PYTHON) tests/interop/tpc_check.py tpch $(1) --runs 2
$(PYTHON) tests/interop/tpc_check.py tpcds $(1) --runs 2
$(PYTHON) tests/interop/tpc_check.py tpch $(1) --runs 2 --indexes
$(PYTHON) tests/interop/tpc_check.py tpcds $(1) --runs 2 --indexes
endef

interop-client: $(OUT)/lakedex $(NODE_TOOLS)
	cd build/node && node_modules/.bin/openapi-ts --no-log-file -i ../../openapi.yaml -o client
	$(NODE_TOOLS)/.bin/tsc --strict --target es2022 --module commonjs --typeRoots none build/node/client/index.ts
	node --test --test-reporter=spec tests/node/client.test.js

interop-browser: $(OUT)/lakedex $(NODE_TOOLS) | $(DATA)/tpcds-0.05/tables
	@command -v "$${CHROMIUM:-chromium}" >/dev/null || scripts/setup.sh browser
	node --test --test-reporter=spec tests/node/console.test.js tests/node/dashboard.test.js

interop-airflow: $(OUT)/lakedex | $(PEERS)/airflow/bin/python
	$(PYTHON) -m pytest -q tests/interop/airflow_check.py

.PHONY: interop-iceberg
interop-iceberg: $(OUT)/lakedex | $(LAKE_PYTHON) $(S3_PYTHON)
	$(LAKE_PYTHON) -m pytest -q tests/iceberg

interop: interop-iceberg
bench: | $(LAKE_PYTHON) $(DELTA_PYTHON)

interop-delta: $(OUT)/lakedex | $(DELTA_PYTHON) $(S3_PYTHON)
	$(DELTA_PYTHON) -m pytest -q tests/delta

.PHONY: interop-s3 interop-s3-full
interop-s3: $(OUT)/lakedex | $(S3_PYTHON) $(DATA)/tpch-0.05/answers
	$(PYTHON) -m pytest -q tests/interop/s3_check.py

interop-s3-full: $(OUT)/lakedex | $(S3_PYTHON) $(DATA)/tpch-1/answers
	FULL_SIZE=1 $(PYTHON) -m pytest -q tests/interop/s3_check.py

interop-quick: interop-s3 interop-client $(OUT)/lakedex | $(DATA)/vega/package $(DATA)/tpch-0.05/answers $(DATA)/tpcds-0.05/answers
	$(NEW_PYTHON) -m pytest -q tests/interop
	$(SPARK_PYTHON) tests/interop/spark_buckets.py
	$(NEW_PYTHON) -m pytest -q tests/interop/spark_check.py -k quick
	$(call check_tpc,0.05)

interop: interop-quick interop-s3-full interop-delta interop-browser interop-airflow | $(DATA)/tpch-1/answers $(DATA)/tpcds-1/answers
	$(SPARK_PYTHON) tests/interop/spark_examples.py
	$(SPARK_PYTHON) tests/interop/parquet_spark.py
	$(NEW_PYTHON) -m pytest -q tests/interop/spark_check.py -k 'not quick'
	$(NEW_PYTHON) -m pytest -q tests/interop/spark_faults_check.py
	$(PYTHON) tests/interop/spark_statements.py
	$(call check_tpc,1)

# For machines that lack AVX-512. Of the unit tests, it runs those with kernels.
.PHONY: test-avx512
KERNEL_TESTS := $(patsubst %,$(OUT)/tests/unit/%_test,aggregate function join parquet_encoding sort text vector)
test-avx512: $(OUT)/lakedex $(UNIT_TESTS) | $(DATA)/tpch-0.05/answers $(DATA)/tpcds-0.05/answers
	@scripts/setup.sh avx512
	$(PYTHON) tests/emulated/bochs.py "$(KERNEL_TESTS:%=%;) $(PYTHON) tests/sql/run.py; \
	    $(foreach suite,tpch tpcds,$(PYTHON) tests/interop/tpc_check.py $(suite) 0.05 --runs 2;)" \
	    $< $(KERNEL_TESTS) $(DATA)/tpch-0.05 $(DATA)/tpcds-0.05

export SCALE ?= 1
export MEMORY_SCALE ?= 10
export LARGE_SCALE ?= 10
bench: $(OUT)/lakedex | $(S3_PYTHON) $(DATA)/tpch-$(SCALE)/tables $(DATA)/tpcds-1/tables $(DATA)/tpch-$(MEMORY_SCALE)/tables \
    $(DATA)/tpch-$(LARGE_SCALE)/tables
	$(NEW_PYTHON) bench/run.py $(BENCH)
