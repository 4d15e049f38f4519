# Shorthand for CMake. `make bench ARGS='--quick startup'` and `make verify ARGS=lua` run a part.

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)

NANOSPAN := $(BUILD)/bin/nanospan
WORKLOADS := $(BUILD)/bench
PYTHON := /usr/bin/python3
MAKEFLAGS += --no-print-directory

configure = cmake --log-level=WARNING -S $(1) -B $(2) $(3) >/dev/null
compile = cmake --build $(1) --parallel $(JOBS) $(2)

.PHONY: all demo test bench verify workloads lint format install clean
.NOTPARALLEL:

all:
	@$(call configure,.,$(BUILD))
	@$(call compile,$(BUILD),--target nanospan libnanospan adapters)

demo: deps-demo all
	@$(call configure,bench,$(WORKLOADS))
	@$(call compile,$(WORKLOADS),--target sqlite)
	$(NANOSPAN) record -- $(WORKLOADS)/sqlite
	$(NANOSPAN) report

test: export NSP_TEST_READERS := $(abspath $(BUILD))/readers
test: deps-test
	@scripts/install-readers '$(NSP_TEST_READERS)'
	@$(call configure,.,$(BUILD),-DNSP_TESTS=ON)
	@$(call compile,$(BUILD))
	ctest --test-dir $(BUILD) --output-on-failure --parallel $(JOBS)
	@$(call configure,.,$(BUILD)/sanitize,-DNSP_TESTS=ON -DNSP_SANITIZE=ON)
	@$(call compile,$(BUILD)/sanitize)
	ctest --test-dir $(BUILD)/sanitize --output-on-failure --parallel $(JOBS)

bench: deps-bench all workloads
	$(PYTHON) -m bench.targets --nanospan $(NANOSPAN) --workloads $(WORKLOADS) $(ARGS)

verify: deps-verify all workloads
	$(PYTHON) -m bench.verify --nanospan $(NANOSPAN) --workloads $(WORKLOADS) $(ARGS)

workloads: deps-workloads
	@$(call configure,bench,$(WORKLOADS))
	@$(call compile,$(WORKLOADS))

lint: deps-lint
	@$(call configure,.,$(BUILD),-DNSP_TESTS=ON)
	@$(call configure,bench,$(WORKLOADS))
	scripts/lint $(BUILD) $(WORKLOADS)

format: deps-lint
	scripts/format

install: all
	DESTDIR='$(DESTDIR)' cmake --install $(BUILD) --prefix '$(PREFIX)'

clean:
	rm -rf $(BUILD) nanospan.data nanospan.data.old

deps-%:
	@scripts/install-deps $*
