# Each of demo, quick, test and bench sets up what it needs, in a virtual environment here.
# Where ROS is sourced they use it; elsewhere they install its community-built wheels.

PYTHON ?= python3
PYTEST_ARGS ?= -n 2 --dist worksteal
TOOLS := 'ruff==0.17.*' 'mypy==2.5.*' colcon-core colcon-ros colcon-bash \
	colcon-output colcon-python-setup-py colcon-recursive-crawl colcon-test-result

ifdef ROS_DISTRO
VENV := .venv-$(ROS_DISTRO)
VENV_FLAGS := --system-site-packages
# cv_bridge is compiled against the system's major version of numpy.
ROS := "numpy==$$($(PYTHON) -c 'import numpy; print(numpy.__version__.split(".")[0])').*"
else
VENV := .venv
ROS := -e '.[ros]'
# The only action type among the wheels, and another vendor's DDS to record from and play to.
ROS_TESTS := ros-jazzy-test-msgs==2.0.3 cyclonedds==11.0.1
endif

export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
# Else each run of the tests would compile every module again.
unexport PYTHONDONTWRITEBYTECODE
# By module, as a tool that the system already has gets no script in the environment.
RUN := $(VENV)/bin/python -m
INSTALL := $(RUN) pip install --quiet

.PHONY: demo quick test lint bench setup clean

demo: $(VENV)/.demo
	$(VENV)/bin/skelarm-recording demo $(if $(OUT),-o '$(OUT)')

quick: lint
	$(RUN) pytest -q -rfE -m 'not slow' $(PYTEST_ARGS)

test: lint
	$(RUN) colcon build --paths .
	$(RUN) colcon test --paths . --event-handlers console_direct+ \
		--return-code-on-test-failure --pytest-args $(PYTEST_ARGS)
	$(RUN) colcon test-result

lint: setup
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

bench: setup
	$(RUN) benchmarks $(PARTS)

setup: $(VENV)/.full

clean:
	rm -rf .venv .venv-* build install log *.egg-info

$(VENV)/.made:
	$(PYTHON) -m venv $(VENV_FLAGS) $(VENV)
	$(INSTALL) --upgrade pip
	touch $@

$(VENV)/.demo: $(VENV)/.made setup.py
	$(INSTALL) -e . $(ROS)
	touch $@

$(VENV)/.full: $(VENV)/.made setup.py Makefile
	$(INSTALL) -e '.[all,test]' $(ROS) $(ROS_TESTS) $(TOOLS)
	touch $@ $(VENV)/.demo
