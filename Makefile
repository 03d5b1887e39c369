PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint bench minio pins

demo: .venv/.base  ## Index a drawn shop and search it, or your own photos: make demo PHOTOS=folder
	$(BIN)/python examples/demo.py $${PHOTOS:+"$$PHOTOS"}

test: .venv/.test minio
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench minio  ## About an hour on two cores. One of them: make bench ONLY=search
	for name in $(or $(ONLY),indexing originals search recipes duplicates papers tuning storage reindexing limits); do \
		$(BIN)/python -m benchmarks.$$name $(ARGS) || exit 1; \
	done

minio:  ## Without it, the tests of S3 are skipped.
	@if ! command -v minio >/dev/null && [ ! -x .tools/minio/bin/minio ] && command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/minio" --channel conda-forge minio-server \
			|| echo "MinIO could not be installed."; \
	fi

pins:  ## Pin the newest versions. Needs uv.
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	@touch $@
