# Every target sets up what it needs, in a virtual environment inside the checkout.
PYTHON ?= python3
VENV ?= .venv
# Further requirements, such as PINS="scrapy==2.14.0".
PINS ?=
# How many seeds `make simulate` tries, or which: SEEDS=100-199.
SEEDS ?= 5000
# The plug-ins set their own bounds on Python and Scrapy. Their tests are skipped without them.
PLUGINS := $(if $(PINS)$(filter-out python3,$(PYTHON)),,$(VENV)/has-plugins)
# Cloudflare's verifier of signed requests. Its tests are skipped without it.
VERIFIER := $(if $(shell command -v npm),$(VENV)/has-verifier)

BIN := $(abspath $(VENV))/bin

.PHONY: demo crawl fleet test test-all lint bench fuzz simulate

demo: $(VENV)/has-demo
	@cd example_project && "$(BIN)/python" -m demo.crawl

crawl: $(VENV)/has-demo
	cd example_project && "$(BIN)/python" -m scrapy crawl links -a url="$$URL"

fleet: $(VENV)/has-demo
	@cd example_project && "$(BIN)/python" -m demo.fleet

test: $(VENV)/has-test $(PLUGINS) $(VERIFIER)
	"$(BIN)/python" -m pytest -n 4 -m "not slow" $(ARGS)

test-all: $(VENV)/has-test $(PLUGINS) $(VERIFIER)
	"$(BIN)/python" -m pytest -n 3 $(ARGS)

lint: $(VENV)/has-test $(VENV)/has-lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache

bench: $(VENV)/has-bench
	"$(BIN)/python" -m benchmarks $(ARGS)

fuzz: $(VENV)/has-fuzz
	"$(BIN)/python" fuzz/fuzz_robots.py -max_total_time=600 $(ARGS)
	"$(BIN)/python" fuzz/fuzz_usage.py -max_total_time=300 $(ARGS)

simulate: $(VENV)/has-test
	"$(BIN)/python" -m tests.origins.simulation $(SEEDS) $(ARGS)

$(VENV)/has-pip:
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" -m pip install -q "pip>=25.1"
	@touch "$@"

$(VENV)/has-verifier: Makefile $(VENV)/has-pip
	npm install --prefix "$(VENV)" --no-save --no-package-lock --ignore-scripts --no-audit \
		--loglevel=error web-bot-auth@0.1.3 http-message-sig@0.2.0
	@touch "$@"

$(VENV)/has-%: pyproject.toml constraints.txt $(VENV)/has-pip
	"$(BIN)/python" -m pip install -q -c constraints.txt -e . --group $* $(PINS)
	@touch "$@"
