# `make demo` and `make test` do all their own set-up on Debian and Ubuntu.

# The system's Python, since jobs of other users cannot read one under a private home.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
VENV ?= .venv
SYSTEM_PACKAGES ?= yes
DEMO_PACKAGES = python3-venv iproute2 gcc libc6-dev openmpi-bin libopenmpi-dev
TEST_PACKAGES = $(DEMO_PACKAGES) mpich libmpich-dev shellcheck git gawk patch chromium postgresql \
	$(GLOBUS_PACKAGES) $(SERVICE_PACKAGES)
SERVICE_PACKAGES = etcd-server bind9 bind9-dnsutils bind9-utils
GLOBUS_PACKAGES = openssl globus-gatekeeper globus-gram-job-manager globus-gram-job-manager-scripts \
	globus-gram-client-tools globus-proxy-utils globus-gass-cache-program globus-gass-copy-progs

BIN = $(abspath $(VENV))/bin
get_packages = $(if $(filter yes,$(SYSTEM_PACKAGES)),sh scripts/system-packages.sh $(1),true)
# Tests and benchmarks run jobs as several users, which takes root.
AS_ROOT = sh scripts/as-root.sh
# Where ordinary users may not make namespaces, as on Ubuntu 24.04, the sandbox needs sudo.
AS_ABLE_USER = $$(unshare --user --map-root-user --net true 2>/dev/null || echo $(AS_ROOT))

.PHONY: demo test lint docs benchmark demo-packages test-packages
.DEFAULT_GOAL := demo

demo: $(VENV)/installed
	@$(AS_ABLE_USER) env PATH="$(BIN):$$PATH" sgetools sandbox run --nodes 3 -- sh scripts/demo.sh

# The tests mostly wait for Grid Engine, so there are more workers than cores.
test: lint
	$(AS_ROOT) "$(BIN)/pytest" -q -p no:cacheprovider -n 8 --dist loadgroup $(ARGS)

lint: $(VENV)/installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache --no-logo
	shellcheck .ci/run scripts/*.sh templates/*.sh tests/*/*.sh

docs: $(VENV)/installed-dev
	"$(BIN)/python" scripts/reference.py

benchmark: $(VENV)/installed-dev
	@$(call get_packages,parallel)
	$(AS_ROOT) "$(BIN)/python" -m benchmarks $(ARGS)

demo-packages:
	@$(call get_packages,$(DEMO_PACKAGES))

test-packages:
	@$(call get_packages,$(TEST_PACKAGES))

$(VENV)/installed: setup.cfg | demo-packages
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/pip" install -q -e .
	@touch $@

$(VENV)/installed-dev: $(VENV)/installed | test-packages
	"$(BIN)/pip" install -q -e '.[dev]'
	@touch $@
