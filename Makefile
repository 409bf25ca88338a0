# Each target does its own set-up. It needs a C++20 compiler, and Python 3.10 or later with its headers.
#
#   make demo      builds, then compiles a kernel, runs it and checks it against NumPy
#   make test      runs the C++ and Python tests; PYTEST_ARGS is passed on
#   make lint      checks formatting, types and the floors of src/ and python/
#   make bench     measures tilec beside Triton and PyTorch
#   make wheels    builds manylinux_2_28 wheels into dist/, for each of WHEEL_PYTHONS
#   make sanitize  runs the C++ tests under ASan and UBSan, and then under TSan
#
# Packages go into .venv. With PYTHON=/path/to/python they go into that environment instead.
# Afterwards, build/bin holds `tilec` and `tilecc`.

PYTHON ?= $(CURDIR)/.venv/bin/python
BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_ARGS ?=
PYTEST_ARGS ?=
WHEEL_PYTHONS ?= 3.10 3.11 3.12 3.13 3.14

python := $(or $(shell command -v $(PYTHON)),$(abspath $(PYTHON)))
stamps := $(BUILD)/installed-$(firstword $(shell echo $(python) | cksum))
comma := ,
launcher := $(if $(shell command -v ccache),\
  '-DCMAKE_CXX_COMPILER_LAUNCHER=env;CCACHE_SLOPPINESS=pch_defines$(comma)time_macros;ccache')
export PATH := $(dir $(python)):$(PATH)

.PHONY: demo test lint bench wheels sanitize build configure format clean
.PRECIOUS: $(stamps)/%

demo: configure
	cmake --build $(BUILD) -j $(JOBS) --target _core
	$(BUILD)/bin/tilec run examples/demo.py

test: build $(stamps)/test
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure
	TILEC_BUILD_DIR=$(abspath $(BUILD)) $(python) -m pytest -q -n $(JOBS) $(PYTEST_ARGS)

bench: build $(stamps)/test
	$(python) benchmarks/run.py --build $(BUILD)

wheels:
	.ci/wheels $(WHEEL_PYTHONS)

sanitize: sanitize-address sanitize-thread

sanitize-%: $(stamps)/build
	cmake -S . -B $(BUILD)-$* -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
	  -DTILEC_SANITIZE=$(patsubst address,address$(comma)undefined,$*) -DTILEC_BUILD_TESTS=ON \
	  -DTILEC_BUILD_PYTHON=OFF -DPython_EXECUTABLE=$(python) $(launcher)
	cmake --build $(BUILD)-$* -j $(JOBS)
	ctest --test-dir $(BUILD)-$* -j $(JOBS) --output-on-failure

cpp_files = $(shell git ls-files '*.h' '*.cpp' '*.c' '*.cu')

lint: $(stamps)/build $(stamps)/test $(stamps)/lint
	@clang-format --dry-run --Werror $(cpp_files)
	$(python) -m ruff format --check .
	$(python) -m ruff check .
	$(python) -m mypy
	$(python) .ci/check_layers.py
	PYTHONPATH=python lint-imports --no-cache

format: $(stamps)/lint
	@clang-format -i $(cpp_files)
	$(python) -m ruff check --fix-only .
	$(python) -m ruff format .

build: configure
	cmake --build $(BUILD) -j $(JOBS)

configure: $(stamps)/build
	cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -DTILEC_BUILD_TESTS=ON -DPython_EXECUTABLE=$(python) \
	  $(launcher) $(CMAKE_ARGS)

$(stamps)/%: requirements/%.txt $(python)
	$(python) -m pip install --quiet --disable-pip-version-check -r $<
	@mkdir -p $(@D) && touch $@

$(CURDIR)/.venv/bin/python:
	python3 -m venv .venv

clean:
	rm -rf $(BUILD) python/tilec/_core.*.so
