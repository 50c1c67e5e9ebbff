PYTHON ?= python3
BIN := .venv/bin
# glibc would hand each large array back to the kernel, and fault it in again.
TEST_ENV := OMP_NUM_THREADS=1 MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=1073741824
READY := .venv/.ready
WEIGHTS ?= src/strode/content/pretrained/weights.safetensors
PRETRAINING ?= build/pretraining

.PHONY: install demo test test-lowest weights lint check-install

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt torch==2.13.0 --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/strode demo

test: $(READY)
	$(TEST_ENV) $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

test-lowest:
	$(PYTHON) -m venv .venv-lowest
	grep -oE '[a-z-]+>=[0-9.]+' pyproject.toml | grep -v '^hatch' | sed 's/>=/==/' > .venv-lowest/lowest.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/lowest.txt --editable '.[all]' hypothesis polars pytest pytest-xdist tables torchdiffeq
	$(TEST_ENV) .venv-lowest/bin/python -m pytest --numprocesses 2 --dist loadfile

# A trial: make weights WEIGHTS=build/trial.safetensors PRETRAINING=build/trial OPTIONS='--recordings 4 --steps 4'
weights: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/torchrun --standalone --nproc-per-node 2 -m pretraining.training \
		$(WEIGHTS) $(PRETRAINING) $(OPTIONS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

check-install: $(READY)
	bash .ci/check-install
