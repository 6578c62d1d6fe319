PYTHON ?= python3
BIN := .venv/bin
# Two for each core, since the tests spend a third of their time waiting.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) \* 2)

.PHONY: test test-slow lint demo bench bench-curriculum bench-gate bench-arena bench-banking bench-critic
.PHONY: bench-throughput bench-overhead bench-scale bench-kills bench-numeric bench-evidence
.PHONY: bench-replay bench-replay-review bench-proposer bench-merges bench-gateway bench-airline record-release

test: .venv/dev.stamp $(if $(ALL),.venv/local.stamp .venv/ray.stamp)
	$(BIN)/pytest -n $(WORKERS) $(if $(ALL),-m '' --dist loadgroup,--dist worksteal) -q

test-slow: .venv/dev.stamp .venv/local.stamp .venv/ray.stamp
	$(BIN)/pytest -m slow -n $(WORKERS) --dist loadgroup -q

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	MYPYPATH=bot/git_evolve/demo/sample $(BIN)/mypy --explicit-package-bases bot/git_evolve/demo/sample/*/*.py
	$(BIN)/mypy --no-namespace-packages --allow-untyped-decorators bot/git_evolve/evals/runners/shims/*.py
	$(BIN)/lint-imports --no-logo

demo: .venv/local.stamp
	$(BIN)/git-evolve demo $(ARGS)

bench: .venv/dev.stamp
	$(BIN)/python tests/bench/startup.py

bench-curriculum: .venv/dev.stamp
	$(BIN)/python tests/bench/curriculum.py $(ARGS)

bench-critic: .venv/dev.stamp
	$(BIN)/python tests/bench/critic.py $(ARGS)

bench-gate: .venv/bench.stamp
	$(BIN)/python tests/bench/gate.py $(ARGS)

bench-arena: .venv/bench.stamp
	$(BIN)/python tests/bench/arena.py $(ARGS)

bench-replay: .venv/bench.stamp
	$(BIN)/python tests/bench/replay.py $(ARGS)

bench-replay-review: .venv/bench.stamp
	$(BIN)/python tests/bench/replay_review.py $(ARGS)

bench-banking: .venv/bench.stamp .venv/local.stamp
	$(BIN)/python tests/bench/banking.py $(ARGS)

bench-proposer: .venv/bench.stamp .venv/local.stamp build/tools/llama
	$(BIN)/python tests/bench/proposer.py build/tools/llama/bin $(ARGS)

build/tools/llama:
	micromamba create -y -q -p $(CURDIR)/$@ -c conda-forge llama.cpp=9222

bench-throughput: .venv/dev.stamp .venv/ray.stamp
	$(BIN)/python tests/bench/throughput.py $(ARGS)

bench-overhead bench-scale bench-kills bench-numeric bench-evidence bench-merges \
bench-gateway bench-airline: .venv/dev.stamp
	$(BIN)/python tests/bench/$(@:bench-%=%).py $(ARGS)

record-release: .venv/dev.stamp
	rm -rf build/release && mkdir -p build/release
	git archive $(COMMIT) bot policies | tar -x -C build/release
	PYTHONPATH=$(CURDIR)/build/release/bot $(BIN)/python tests/promises/record.py $(COMMIT) build/release

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
