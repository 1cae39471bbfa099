# Each target sets up what it needs in .venv. Options go in ARGS: make demo ARGS=points.npy

PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
OPENCL := pocl-opencl-icd libclblast1 libclblast-dev opencl-headers
C_FILES := $(shell find csrc tests -name '*.[ch]' -o -name '*.inc' -o -name '*.cl')
TIDY_FLAGS = -std=gnu11 -Wall -Wextra -Wno-unused-parameter -fno-caret-diagnostics -D_GNU_SOURCE \
    -Icsrc -isystem build/generated \
    -isystem "$(shell $(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')" \
    -isystem "$(shell $(BIN)/python -c 'import numpy; print(numpy.get_include())')"

.PHONY: demo bench tune gpu test lint opencl clean

demo bench tune gpu: .venv/built
	$(BIN)/python -m ndres $@ $(ARGS)

# OpenBLAS's threads wait for each other for whole time slices when the processors are busy.
test: opencl .venv/built
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/built .venv/linters
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest ndres._core --mypy-config-file pyproject.toml
	@$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	@printf '%s\n' $(filter %.c,$(C_FILES)) | \
	    xargs -P "$$(getconf _NPROCESSORS_ONLN)" -I{} $(BIN)/clang-tidy --quiet {} -- $(TIDY_FLAGS)

opencl:
	@if ! command -v apt-get >/dev/null; then \
	    echo "The tests need an OpenCL driver such as PoCL, CLBlast, and the headers of both."; \
	    echo "There is no apt-get here: if tests fail, install your system's $(OPENCL)."; \
	elif [ "$$(dpkg -s $(OPENCL) 2>/dev/null | grep -c 'ok installed')" != $(words $(OPENCL)) ]; then \
	    $(SUDO) apt-get update && $(SUDO) apt-get install -y --no-install-recommends $(OPENCL); \
	fi

clean:
	rm -rf .venv build dist *.egg-info ndres/*.so

.venv/created:
	$(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.1' 'setuptools>=77' 'numpy>=2.0'
	@touch $@

# Folders are prerequisites too, so that removing a file rebuilds.
.venv/built: .venv/created pyproject.toml setup.py $(shell find csrc)
	$(PIP) --no-build-isolation --editable '.[test]'
	@touch $@

.venv/linters: .venv/created pyproject.toml
	$(PIP) --group lint
	@touch $@
