PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest
# Two workers with one thread each get more done than one with two. Each takes a whole file at a
# time, as a notebook needs, and in the given order, which ends with short ones.
PARALLEL := OMP_NUM_THREADS=1 $(PYTEST) -n 2 --dist loadfile --no-loadscope-reorder
# A finding that a lesson states must hold at its defaults. A learner only gets a note.
STRICT := CHECK_LESSON_FINDINGS=1
NBVAL := --nbval-lax --nbval-current-env
# These download a model. `make test` runs copies of them that are set to the tiny one.
REAL_LESSONS := $(wildcard notebooks/1[2-5]_*.ipynb)
OFFLINE_LESSONS := $(filter-out $(REAL_LESSONS),$(wildcard notebooks/*.ipynb))
# Jupyter refuses to start as root, which is the only user in many containers.
LAB_FLAGS ?= $(if $(filter 0,$(shell id -u)),--allow-root)

.PHONY: setup ready run lab lint test test-real sweep lessons workshop site

setup: .venv/.ready

.venv/.ready: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.txt --editable '.[course,data,dev,site]'
	touch $@

ready: setup
	PATH="$(CURDIR)/$(BIN):$$PATH" python -m helpers.course ready

run: setup
	rm -rf outputs/make-run
	HF_HUB_OFFLINE=1 $(BIN)/vocabx run --model tiny --corpus zh --replay en --steps 100 --out outputs/make-run

lab: setup
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter lab $(LAB_FLAGS) \
		--LabApp.default_url=/lab/tree/notebooks/00_token_tax.ipynb

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

test: setup
	$(MAKE) --jobs 2 lint site
	PYTHONPATH=tests $(BIN)/python -m course.offline build/lessons $(REAL_LESSONS)
	$(STRICT) HF_HUB_OFFLINE=1 $(PARALLEL) $(NBVAL) tests $(OFFLINE_LESSONS) build/lessons

# llama.cpp comes from the PATH, or else from conda-forge.
LLAMA_CPP := $(CURDIR)/build/llama.cpp
CONDA ?= $(shell command -v micromamba || command -v mamba || echo conda)
test-real: export PATH := $(PATH):$(LLAMA_CPP)/bin
test-real: test
	command -v llama-server || $(CONDA) create --yes --quiet --prefix "$(LLAMA_CPP)" \
		--override-channels --channel conda-forge 'llama.cpp=*=cpu*'
	$(BIN)/python -m pip install --quiet --constraint requirements.txt anki
	$(PYTEST) -m real tests
	$(STRICT) $(PYTEST) $(NBVAL) $(REAL_LESSONS)

# Every architecture that transformers defines, through every command: make sweep ONLY='gpt2 mamba'
sweep: setup
	HF_HUB_OFFLINE=1 PYTHONPATH=tests $(BIN)/python -m sweep $(ONLY)

# Learners edit these copies, so an existing folder is never replaced: make workshop OUT=other
workshop: setup
	$(BIN)/python -m helpers.course workshop "$(or $(OUT),outputs/workshop)"

# Any warning, such as a broken link, is an error. Open outputs/site/index.html.
site: setup
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --write-all --conf-dir docs \
		--doctree-dir build/site/doctrees . outputs/site

# Run the lessons in place, to refresh their committed outputs: make lessons ONLY=03
lessons: setup
	$(STRICT) PATH="$(CURDIR)/$(BIN):$$PATH" jupyter nbconvert --to notebook --execute --inplace \
		--ExecutePreprocessor.record_timing=False --CoalesceStreamsPreprocessor.enabled=True \
		--ExecutePreprocessor.store_widget_state=False notebooks/$(ONLY)*.ipynb
