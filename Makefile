PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: serve sample large test install lint openapi bench

serve: .venv/has-serving
	$(BIN)/agelens serve $(ARGS)

# A public-domain portrait that scikit-image ships: Eileen Collins, by NASA.
sample: sample.jpg
sample.jpg: | .venv/has-test
	$(BIN)/python -c "import skimage.data, PIL.Image as I; I.fromarray(skimage.data.astronaut()).save('$@', quality=95)"

large: .venv/has-large
	$(BIN)/agelens pull large

test: .venv/has-test
	$(BIN)/python -m pytest $(ARGS)

install: .venv/has-train

lint: .venv/has-ci
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

openapi: .venv/has-serving
	$(BIN)/agelens openapi > openapi.json

# DATA is a folder laid out as docs/training.md says; PEERS holds the peers' weights.
bench: .venv/has-test .venv-peers/ready
	$(BIN)/python -m bench.speed $(DATA) $(PEERS) .venv-peers/bin/python $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-serving: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	touch $@ .venv/has-serving

.venv-peers/ready: bench/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement bench/peers.txt
	touch $@
