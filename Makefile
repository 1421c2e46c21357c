PYTHON ?= python3
BIN := .venv/bin
# Where there is an NVIDIA GPU, add the CUDA extra.
EXTRAS ?= dev,chinese,turkish$(shell nvidia-smi -L >/dev/null 2>&1 && echo ,cuda)
BENCH ?=
# With BIN=..., a target uses an environment that is already there.
ENVIRONMENT = $(if $(filter .venv/bin,$(BIN)),setup)
# For the recipes: make btec-arabic DATA=corpus OUT=run ARGS="--devices 2 training.lm_order=4"
RECIPE_OPTIONS = $(call option,--data=,DATA) $(call option,--out=,OUT) $(ARGS)
# The named variable, if it is set, as it was typed: neither make nor the shell reads into it.
option = $(if $(value $2),$1'$(subst ','\'',$(value $2))')
INSTALL = $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: setup demo test lint kernel-checks bench gpu-check
.PHONY: btec-arabic btec-turkish btec-chinese talk

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) '.[$(EXTRAS)]'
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

# Needs no network once set up. With BIN=..., it uses an environment that is already there.
gpu-check: $(if $(filter .venv/bin,$(BIN)),setup)
	$(BIN)/python -m pytest -q --gpu-only
	$(BIN)/python -m tests.benchmarks --device cuda --repeats 1 $(or $(BENCH),gpu)

btec-arabic btec-turkish: $(ENVIRONMENT)
	$(BIN)/python recipes/btec/$(@:btec-%=%).py $(RECIPE_OPTIONS)

# PARSER= names a spaCy pipeline, without which LAR and UniBrack are left out.
btec-chinese: $(ENVIRONMENT)
	$(if $(and $(PARSER),$(ENVIRONMENT)),$(BIN)/pip show --quiet spacy || $(INSTALL) '.[parse]')
	$(BIN)/python recipes/btec/$(@:btec-%=%).py $(call option,training.parser=,PARSER) $(RECIPE_OPTIONS)

talk: $(ENVIRONMENT)
	$(BIN)/python recipes/talk/talk.py $(RECIPE_OPTIONS)
