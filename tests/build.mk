# A unit test is one file. One that needs more than the common code adds objects as prerequisites.
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/unit-%,$(wildcard tests/unit/*.c))

$(BUILD)/tests/unit-%: $(BUILD)/obj/tests/unit/%.o $(COMMON)
	@mkdir -p $(@D)
	$(LINK) $(COMMON) $(COMMON_LIBS) $(TEST_LIBS) $(call libs,cmocka)

.PHONY: test-programs
test-programs: $(UNIT_TESTS)
test-programs: $(C_EXAMPLE) $(BUILD)/examples/client.py

$(call add_kernel_folders,tests/kernels tests/bench tests/gpu tests/hip)

# Parts of gpuarbctl that unit tests, integration tests and fuzzers link: the file readers of
# `import`, and the configuration and workloads of `scenario`.
IMPORT_SOURCES := $(filter-out %/import.c %/summary.c,$(wildcard client/ctl/import/*.c))
SCENARIO_PARTS := $(call objects,client/ctl/command.c $(wildcard client/ctl/scenario/workloads/*.c) \
	$(addprefix client/ctl/scenario/,config.c fields.c fit.c mask.c script.c workload.c))
