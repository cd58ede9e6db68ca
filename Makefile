PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv
INSTALLED := .venv/installed

.PHONY: install demo test lint reproduce benchmark benchmark-gpu
install: $(INSTALLED)

# Any Python can install uv. It starts outside the project, where pyenv ignores .python-version.
$(UV):
	cd / && $(PYTHON) -m venv --clear "$(CURDIR)/.uv"
	.uv/bin/pip install --quiet uv

# uv finds or downloads the Python that .python-version names. An environment that is unfinished,
# out of date or has lost its interpreter is rebuilt.
$(INSTALLED): pyproject.toml .python-version $(if $(realpath $(BIN)/python),,rebuild) | $(UV)
	rm -rf .venv
	$(UV) venv --quiet --python "$$(cat .python-version)" .venv
	$(UV) pip install --quiet --python .venv --editable '.[dev]'
	touch $@

.PHONY: rebuild

demo: install
	mkdir -p demo
	$(BIN)/python examples/pendulum_video.py demo/pendulum.mp4
	$(BIN)/statevar run demo/pendulum.mp4 --dir demo/run --overwrite

# The paper's Table 3. `make reproduce-swing-stick` does one system. Settings: FULL=1, DATA=directory,
# SEEDS=1, PAPER_CHOICES=1.
REPRODUCE = $(BIN)/python benchmarks/reproduce.py runs $(if $(filter-out 0,$(FULL)),--full) \
	$(if $(DATA),--data "$(DATA)") $(if $(SEEDS),--seeds $(SEEDS)) \
	$(if $(filter-out 0,$(PAPER_CHOICES)),--paper-choices)

reproduce: install
	$(REPRODUCE)

reproduce-%: install
	$(REPRODUCE) $*

# Settings: FOOTAGE=directory that holds apple.mov, PARTS="race runs" and so on.
BENCHMARK = $(BIN)/python benchmarks/speed.py $(if $(FOOTAGE),--footage "$(FOOTAGE)")

benchmark: install
	$(BENCHMARK) $(PARTS)

benchmark-gpu: install
	$(BIN)/pytest --numprocesses 0 tests/integration/test_cuda.py
	$(BENCHMARK) --device cuda --baseline-minutes 2 race paper loops

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
