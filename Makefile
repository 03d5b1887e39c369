PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint bench minio kubernetes image ship pins

demo: .venv/.base  ## Index a drawn shop and search it, or your own photos: make demo PHOTOS=folder
	$(BIN)/python examples/demo.py $${PHOTOS:+"$$PHOTOS"}

test: .venv/.test minio kubernetes
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench minio  ## Two to three hours on two cores. One of them: make bench ONLY=search
	for name in $(or $(ONLY),commands sources exports first_run indexing originals search recipes revisions duplicates papers tuning storage plumbing reindexing limits million); do \
		$(BIN)/python -m benchmarks.$$name $(ARGS) || exit 1; \
	done

minio: .tools/minio  ## Without it, the tests of S3 are skipped.
kubernetes: .tools/kubernetes  ## Without it, or without root, the tests of the chart are skipped.

.tools/minio: PACKAGES := minio-server
.tools/kubernetes: PACKAGES := 'kubernetes-server=1.34' 'kubernetes-client=1.34' etcd kubernetes-helm
.tools/%:
	@micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --channel conda-forge $(PACKAGES) \
		|| echo "$* could not be installed with micromamba, so the tests that need it will be skipped."

image: .venv/.base  ## Build the container image with buildah, and index a folder with it. Needs root.
	deploy/check-image.sh

ship:  ## Install from a wheel and from git, on the oldest and newest of everything. Needs uv.
	.ci/ship

pins:  ## Pin the newest versions. Needs uv.
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.15 --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	@touch $@
