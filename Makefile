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

.PHONY: all demo test test-clang fuzz bench limits sweep verify programs workloads lint format install uninstall package clean
.NOTPARALLEL:

all:
	@$(call configure,.,$(BUILD)) || { echo "On Debian and Ubuntu, 'make deps-build' installs what the build needs." >&2; exit 1; }
	@$(call compile,$(BUILD),--target nanospan libnanospan adapters)

demo: deps-demo all
	@$(call configure,bench,$(WORKLOADS))
	@$(call compile,$(WORKLOADS),--target sqlite)
	$(NANOSPAN) record -- $(WORKLOADS)/sqlite
	$(NANOSPAN) report
	$(NANOSPAN) html -o $(BUILD)/demo.html || true

test: export NSP_TEST_READERS := $(abspath $(BUILD))/readers
test: deps-test
	@scripts/install-readers '$(NSP_TEST_READERS)'
	@$(call configure,.,$(BUILD),-DNSP_TESTS=ON)
	@$(call compile,$(BUILD))
	ctest --test-dir $(BUILD) --output-on-failure --parallel $(JOBS)
	@$(call configure,.,$(BUILD)/sanitize,-DNSP_TESTS=ON -DNSP_SANITIZE=ON)
	@$(call compile,$(BUILD)/sanitize)
	ctest --test-dir $(BUILD)/sanitize --output-on-failure --parallel $(JOBS)

# Unoptimised, which is quick and gives the same warnings. The code that runs in programs always is.
test-clang: deps-test
	@CC=clang $(call configure,.,$(BUILD)/clang,-DCMAKE_BUILD_TYPE=None -DNSP_TESTS=ON)
	@$(call compile,$(BUILD)/clang)
	ctest --test-dir $(BUILD)/clang --output-on-failure --parallel $(JOBS) -R 'e2e_(doctor|control_flow|tight_spots)$$'

FUZZ_SECONDS ?= 60
FUZZ_FLAGS := -DNSP_TESTS=ON -DNSP_SANITIZE=ON -DCMAKE_BUILD_TYPE=None \
	-DCMAKE_C_FLAGS='-O1 -gline-tables-only -fsanitize=fuzzer-no-link'

fuzz: deps-test all
	@CC=clang $(call configure,.,$(BUILD)/fuzz,$(FUZZ_FLAGS))
	@$(call compile,$(BUILD)/fuzz,--target fuzzer)
	scripts/fuzz $(BUILD)/fuzz $(FUZZ_SECONDS) $(ARGS)

bench: deps-bench all workloads
	@$(call compile,$(BUILD),--target write_job)
	$(PYTHON) -m bench.targets --nanospan $(NANOSPAN) --workloads $(WORKLOADS) $(ARGS)

limits: all workloads
	$(PYTHON) -m bench.limits --nanospan $(NANOSPAN) --workloads $(WORKLOADS) $(ARGS)

sweep: deps-sweep all
	@$(call compile,$(BUILD),--target write_job)
	@$(call configure,bench,$(WORKLOADS))
	@$(call compile,$(WORKLOADS),--target scale)
	$(PYTHON) -m bench.sweep --nanospan $(NANOSPAN) --workloads $(WORKLOADS) $(ARGS)

verify: deps-verify all workloads
	$(PYTHON) -m bench.verify --nanospan $(NANOSPAN) --workloads $(WORKLOADS) $(ARGS)

programs: deps-programs all
	@scripts/unpack-programs $(BUILD)/programs
	$(PYTHON) -m bench.programs --nanospan $(NANOSPAN) --workloads $(BUILD)/programs $(ARGS)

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

uninstall: all
	scripts/uninstall $(BUILD) '$(DESTDIR)$(PREFIX)'

package: deps-package all
	@scripts/package $(BUILD)

clean:
	rm -rf $(BUILD) nanospan.data nanospan.data.old

deps-%:
	@scripts/install-deps $*
