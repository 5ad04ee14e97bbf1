# `make check` and `make lint`.
.PHONY: check lint lint-all lint-format lint-shell lint-python lint-javascript lint-promises \
	lint-layers lint-links

# The list comes from the build, not from the folder, which may hold programs of deleted tests.
TEST_LIST := $(BUILD)/test-programs.txt
test-programs:
	@printf '%s\n' $(sort $(filter $(addprefix $(BUILD)/tests/,unit-% backend-% integration-%),$^)) \
		>$(TEST_LIST)

# These tests are mostly single-threaded, so they are left out under TSan.
not_under_tsan := unit-(arbiter|simulator).*|integration-(ctl_(explain|import|report)|limits)

check: all test-programs
	@tools/run-tests $$(grep -Ev '/($(not_under_$(SANITIZE)))$$' $(TEST_LIST))

# Runs Python test programs, which end by calling main() from tests/python_tests.py.
RUN_PYTHON_TESTS := PYTHONPATH=. PYTHONDONTWRITEBYTECODE=1 tools/run-tests

CLANG_FORMAT ?= clang-format-19
CLANG_TIDY ?= clang-tidy-19
LINT_JOBS ?= 2

find_sources = $(sort $(patsubst ./%,%,$(shell find . \( -name build -o -name .git \) -prune \
	-o -type f $(1) -print)))
C_FILES := $(call find_sources,-name '*.[ch]')
PYTHON_FILES = $(call find_sources,-name '*.py')
SHELL_FILES = $(call find_sources,-perm -u+x -exec grep -qE '^\#!.*[/ ](ba)?sh$$' {} \;)

lint:
	@$(MAKE) --no-print-directory --keep-going --output-sync lint-all \
		$(if $(filter -j%,$(MAKEFLAGS)),,-j$(LINT_JOBS))

# Kernel modules are checked by the kernel's own build, in `make check-vm`.
TIDY_FILES := $(filter-out kernel-module-shim/% tests/vm/drivers/%,$(filter %.c,$(C_FILES)))

lint-all: lint-format lint-shell lint-python lint-javascript lint-promises lint-layers lint-links \
	$(TIDY_FILES:%=build/lint/%.ok)

lint-format:
	@$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)

lint-shell:
	shellcheck $(SHELL_FILES) $(call find_sources,-name '*.bash')

# Generated protobuf modules, and the library behind them, come without types.
lint-python:
	flake8 $(PYTHON_FILES) </dev/null
	$(foreach file,$(filter-out tests/%,$(PYTHON_FILES)),\
		mypy --strict --ignore-missing-imports --cache-dir build/lint/mypy $(file) &&) true

# NODE_PATH lets a Node.js that is not Debian's find Debian's modules.
lint-javascript:
	NODE_PATH=/usr/share/nodejs eslint --format unix $(call find_sources,-name '*.js')

lint-layers:
	tools/check_layers.py

lint-links:
	@tools/check_links.py $(call find_sources,! -name '*.png' ! -name '*.pyc' ! -path '*cache/*')

lint-promises:
	tools/check_promises.py docs/internals/promises.md

# A file that needs more flags says so: `build/lint/PATH.c.ok: TIDY_FLAGS += ...`
build/lint/%.ok: % .clang-tidy | $(PROTO_HEADER)
	@mkdir -p $(@D)
	@echo "$(CLANG_TIDY) $<"
	@$(CLANG) $(ALL_CPPFLAGS) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $(@:.ok=.d) $<
	@$(CLANG_TIDY) --quiet $< -- $(ALL_CPPFLAGS) -std=c11 -fno-caret-diagnostics $(TIDY_FLAGS)
	@touch $@

-include $(wildcard $(C_FILES:%=build/lint/%.d))
