BIN := .venv/bin
BENCHMARKS := throughput streams scale recovery hedging flatness footprint commands backends

.PHONY: up test lint bench constraints

up:
	@sh scripts/setup.sh
	@test -e "$${HEADWAY_CONFIG:-headway.toml}" || $(BIN)/headway init
	@exec $(BIN)/headway up

test:
	@sh scripts/setup.sh dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal

lint:
	@sh scripts/setup.sh dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench:
	@sh scripts/setup.sh dev
	@for name in $(BENCHMARKS); do echo "== $$name"; $(BIN)/python -m benchmarks.$$name || exit 1; done

# Pins the newest version of every dependency.
constraints:
	PATH="$$PATH:.tools/bin" uv pip compile --quiet --upgrade --universal --python-version 3.11 --no-header \
		--no-annotate --group dev pyproject.toml --output-file constraints.txt
