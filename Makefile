.PHONY: demo test fast lint ci

demo: .venv/installed
	.venv/bin/nownext demo

test: .venv/installed
	.venv/bin/pytest

fast: .venv/installed
	.venv/bin/pytest --fast -n 2

lint: .venv/installed
	.venv/bin/ruff check . && .venv/bin/ruff format --check . && .venv/bin/mypy && .venv/bin/lint-imports

ci:
	.ci/run

.venv/installed: pyproject.toml
	python3 -m venv .venv && .venv/bin/pip install -e '.[train,dev]' && touch $@
