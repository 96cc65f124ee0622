# Needs only Python 3.10 to 3.13, pip and make. Everything is installed under .venvs/.
PYTHON ?= python3
# Agent Framework needs Python 3.11.
HOSTS := autogen ag2 agentchat $(shell $(PYTHON) -c 'import sys; print("agent-framework" * (sys.version_info >= (3, 11)))')
PIP := $(PYTHON) .venvs/pip/pip --disable-pip-version-check
PYTEST ?= --numprocesses=3 --dist=worksteal
# Many tests start Python anew, which must not compile the package each time.
unexport PYTHONDONTWRITEBYTECODE
UV := .venvs/uv/bin/uv --quiet

.PHONY: demo test test-oldest lint bench fuzz schema clean $(HOSTS:%=test-%) $(HOSTS:%=test-oldest-%)

demo: .venvs/demo/ready
	.venvs/demo/bin/autogen-lamport demo

# The hosts overwrite each other's `autogen` package, so each has an environment of its own.
test: $(HOSTS:%=test-%)

$(HOSTS:%=test-%): test-%: .venvs/%/ready
	.venvs/$*/bin/python -m pytest $(PYTEST) $(SKIP_$*) $(ARGS)

# These need no host, and so run in one environment only.
HOSTLESS := bus coordination log memory operating protocol run hosts/test_port.py \
	$(patsubst %,audit/test_%.py,causality growth repair saved_output shapes) \
	$(patsubst %,faults/test_%.py,every_byte fuzzed_logs fuzzed_imports large_files)
SKIP_ag2 := $(HOSTLESS:%=--ignore tests/%) $(patsubst %,--deselect tests/faults/test_interrupts.py::test_%,thousands one_that)
# And these use a ConversableAgent only to have a chat.
SKIP_autogen := $(SKIP_ag2) $(patsubst %,--ignore tests/%,audit/test_viewer.py audit/test_viewer_in_use.py cli/test_scripts.py faults/test_forks.py test_pytest_plugin.py) \
	$(patsubst %,--deselect tests/hosts/conformance/test_replay_past_a_resume.py::test_%,each_process so_it_does)

# It has AgentChat beside it only for the runs that hold agents of both.
SKIP_agent-framework := --override-ini testpaths='$(patsubst %,tests/%,hosts/agent_framework hosts/test_two_hosts.py hosts/conformance patterns test_docs.py)'

OLDEST ?= python3.10
test-oldest-agent-framework: override OLDEST := python3.11
test-oldest: $(HOSTS:%=test-oldest-%)

$(HOSTS:%=test-oldest-%): test-oldest-%: .venvs/uv/ready
	$(UV) venv --clear --python $(OLDEST) .venvs/oldest-$*
	$(UV) pip install --python .venvs/oldest-$* --resolution lowest-direct $(INSTALL_$*)
	.venvs/oldest-$*/bin/python -m pytest $(PYTEST) $(SKIP_$*) $(ARGS)

lint: .venvs/lint/ready
	.venvs/lint/bin/ruff check .
	.venvs/lint/bin/ruff format --check .
	.venvs/lint/bin/mypy
	.venvs/lint/bin/lint-imports

FUZZ ?= 50
fuzz: .venvs/ag2/ready .venvs/agentchat/ready
	FUZZ=$(FUZZ) .venvs/agentchat/bin/python -m pytest -m hypothesis tests/faults tests/hosts/agentchat
	FUZZ=$(FUZZ) .venvs/agentchat/bin/python -m pytest tests/faults/test_every_byte.py
	FUZZ=$(FUZZ) .venvs/ag2/bin/python -m pytest -m hypothesis tests/stored_logs

bench: export PYTHONPATH := tests
bench: .venvs/ag2/ready .venvs/agentchat/ready .venvs/agent-framework/ready
	.venvs/ag2/bin/python benchmarks/recording.py
	.venvs/ag2/bin/python benchmarks/checking.py
	.venvs/agentchat/bin/python benchmarks/teams.py
	.venvs/agent-framework/bin/python benchmarks/workflows.py
	.venvs/agentchat/bin/python benchmarks/service.py
	.venvs/ag2/bin/python benchmarks/service.py
	.venvs/ag2/bin/python benchmarks/folders.py
	.venvs/ag2/bin/python benchmarks/viewer.py
	.venvs/agentchat/bin/python benchmarks/bus.py
	.venvs/agentchat/bin/python benchmarks/recall.py $(LOCOMO)
	.venvs/agentchat/bin/python benchmarks/recall.py $(LOCOMO) --embed
	.venvs/ag2/bin/python benchmarks/reviews.py
	.venvs/agentchat/bin/python benchmarks/reviews.py

schema: .venvs/lint/ready
	.venvs/lint/bin/python -c 'import json; from autogen_lamport.protocol.records.kinds import json_schema; \
	print(json.dumps(json_schema(), indent=1))' > docs/log-record.schema.json

clean:
	rm -rf .venvs

INSTALL_uv := uv  # pip cannot ask for the lowest versions
INSTALL_demo := -e '.[autogen]'
# With the oldest msgspec, whose errors are of other classes.
INSTALL_autogen := -e '.[autogen,nats,otel]' 'msgspec<0.20' --group test
# With Agent Framework, for the runs that hold agents of both.
INSTALL_ag2 := -e '.[ag2,agent-framework,nats,otel]' --group framework --group test --group browser
INSTALL_agentchat := -e '.[agentchat,embed,nats,otel,postgres]' 'autogen-ext[openai]>=0.7.5,<0.8' 'anthropic>=0.64' --group test
INSTALL_agent-framework := -e '.[agent-framework,agentchat,nats,otel]' 'autogen-ext[openai]>=0.7.5,<0.8' --group framework --group test
INSTALL_lint := -e '.[nats,otel,postgres]' --group lint

# Dependency groups need a newer pip than many systems have.
.venvs/pip/ready:
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --upgrade --target .venvs/pip 'pip>=25.1'
	touch $@

# --without-pip, because Debian's Python cannot make any other kind without an extra package.
.venvs/%/ready: pyproject.toml .venvs/pip/ready
	$(PYTHON) -m venv --clear --without-pip .venvs/$*
	$(PIP) --python .venvs/$*/bin/python install --quiet --no-compile $(INSTALL_$*)
	touch $@
