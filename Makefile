# Each target makes its own environment from requirements/, and makes it again when the pins change.
PYTHON ?= python3
COMPILE = -c 'import service.app, algorithms.numerics.builds; algorithms.numerics.builds.compile_all()'
PIP_INSTALL = $(@D)/bin/python -m pip install --quiet --disable-pip-version-check
PIN = .venv-pins/bin/uv pip compile --quiet --universal --python-version 3.11 --fork-strategy fewest \
	--no-header --no-annotate $(ARGS)

.PHONY: serve compiled test lint openapi bench kills pins

serve: .venv-serve/ready
	.venv-serve/bin/vermis serve $(ARGS)

# The tests import a small part of what is installed, in many processes. So bytecode is made on use, and kept.
.venv-test/ready: PIP_INSTALL += --no-compile
unexport PYTHONDONTWRITEBYTECODE

compiled: .venv-test/ready
	.venv-test/bin/python $(COMPILE)

# Idle BLAS threads spin, and take the other workers' cores. Sorted by size, the slowest files would all start last.
test: compiled
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
		.venv-test/bin/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv-test/ready
	.venv-test/bin/ruff format --check .
	.venv-test/bin/ruff check .
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports

openapi: .venv-serve/ready
	.venv-serve/bin/python openapi/generate.py

bench: .venv-bench/ready .venv-mlserver/ready .venv-serve/ready
	VERMIS_BENCH_MLSERVER="$(CURDIR)/.venv-mlserver" VERMIS_BENCH_SERVICE="$(CURDIR)/.venv-serve" \
		.venv-bench/bin/python -m benchmarks $(ARGS)

kills: .venv-test/ready
	VERMIS_TEST_KILLS=50 .venv-test/bin/python -m pytest tests/service/test_kills.py $(ARGS)

# The tests' pins come first and bind the others, so that what is served is what was tested.
pins: .venv-pins/ready
	$(PIN) pyproject.toml --all-extras --group test -o requirements/test.txt
	$(PIN) --group build -c requirements/test.txt -o requirements/build.txt
	$(PIN) pyproject.toml --extra onnx --extra postgres -c requirements/test.txt -o requirements/serve.txt
	$(PIN) pyproject.toml --all-extras --group bench -c requirements/test.txt -o requirements/bench.txt

.venv-%/ready: requirements/%.txt requirements/build.txt pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(PIP_INSTALL) --no-deps -r $< -r requirements/build.txt
	$(PIP_INSTALL) --no-deps --no-build-isolation --editable .
	touch $@

# MLServer's requirements conflict with ours.
.venv-mlserver/ready: benchmarks/requirements-mlserver.txt
	$(PYTHON) -m venv --clear $(@D)
	$(PIP_INSTALL) -r $<
	touch $@

.venv-pins/ready:
	$(PYTHON) -m venv --clear $(@D)
	$(PIP_INSTALL) uv==0.14.0
	touch $@
