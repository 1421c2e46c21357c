PYTHON ?= python3
BIN := .venv/bin
# The build of torch: cuda13, cuda12, cpu, or pip for whichever pip finds. CUDA 13 needs compute
# capability 7.5 and driver 580; CUDA 12.6 serves 5.0 to 9.0 from driver 525. All cards must fit.
PICK_TORCH := /^[0-9]/ { cards++; new += $$1 >= 7.5 && $$2 + 0 >= 580; \
	old += $$1 >= 5 && $$1 <= 9 && $$2 + 0 >= 525 } \
	END { print !cards ? "pip" : new == cards ? "cuda13" : old == cards ? "cuda12" : "pip" }
GPUS := nvidia-smi --query-gpu=compute_cap,driver_version --format=csv,noheader 2>/dev/null
DETECTED = $(shell $(GPUS) | LC_ALL=C awk -F', ' '$(PICK_TORCH)')
TORCH ?= $(if $(findstring cuda12,$(EXTRAS)),cuda12,$(DETECTED))
TORCH_INDEX ?= $(INDEX_$(TORCH))
INDEX_cpu := https://download.pytorch.org/whl/cpu
INDEX_cuda12 := https://download.pytorch.org/whl/cu126
CUDA_cuda12 := ,cuda12
CUDA_cuda13 := ,cuda
EXTRAS ?= dev,chinese,turkish
BENCH ?=
# With BIN=..., a target uses an environment that is already there.
ENVIRONMENT = $(if $(filter .venv/bin,$(BIN)),setup)
# For the recipes: make btec-arabic DATA=corpus OUT=run ARGS="--devices 2 training.lm_order=4"
RECIPE_OPTIONS = $(call option,--data=,DATA) $(call option,--out=,OUT) $(ARGS)
# The named variable, if it is set, as it was typed: neither make nor the shell reads into it.
option = $(if $(value $2),$1'$(subst ','\'',$(value $2))')
PIP = $(BIN)/pip install --quiet --constraint constraints.txt
INSTALL = $(PIP) --editable

.PHONY: setup demo test lint kernel-checks bench results gpu-check
.PHONY: btec-arabic btec-turkish btec-chinese talk

setup: .venv/installed

# Torch comes first, so that numba-cuda takes its CUDA libraries. An older pip fails on both at once.
.venv/installed: pyproject.toml constraints.txt
	$(if $(filter $(TORCH),cuda13 cuda12 cpu pip),,$(error TORCH must be cuda13, cuda12, cpu or pip))
	$(PYTHON) -m venv .venv
	$(if $(TORCH_INDEX),$(PIP) --no-deps --index-url $(TORCH_INDEX) torch)
	$(PIP) torch
	$(INSTALL) '.[$(EXTRAS)$(CUDA_$(TORCH))]'
	touch $@

demo: setup
	$(BIN)/mt-torch demo --output runs/phrasebook --overwrite

test: setup
	$(BIN)/pytest -q

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# What can be proved of the CUDA path without a GPU.
kernel-checks: setup
	$(BIN)/pip show --quiet numba-cuda || $(INSTALL) '.[cuda]'
	$(BIN)/pytest -q --kernel-checks

bench: setup
	$(BIN)/python -m tests.benchmarks $(BENCH)

results: bench
	$(BIN)/python -m tests.benchmarks.publishing

# Needs no network once set up. The tests run side by side, which spreads the compiling over the cores.
gpu-check: $(ENVIRONMENT)
	$(BIN)/python -m pytest -q --gpu-only --numprocesses auto --maxprocesses 16
	$(BIN)/python -m tests.benchmarks --device cuda --repeats 1 gpu

btec-arabic btec-turkish: $(ENVIRONMENT)
	$(BIN)/python recipes/btec/$(@:btec-%=%).py $(RECIPE_OPTIONS)

# PARSER= names a spaCy pipeline, without which LAR and UniBrack are left out.
btec-chinese: $(ENVIRONMENT)
	$(if $(and $(PARSER),$(ENVIRONMENT)),$(BIN)/pip show --quiet spacy || $(INSTALL) '.[parse]')
	$(BIN)/python recipes/btec/$(@:btec-%=%).py $(call option,training.parser=,PARSER) $(RECIPE_OPTIONS)

talk: $(ENVIRONMENT)
	$(BIN)/python recipes/talk/talk.py $(RECIPE_OPTIONS)
