# The chaos test, and a daemon and a library for it whose allocations can be made to fail.
FAULT_INJECTION := $(call objects,tests/chaos/fault_injection.c)
FAULTY_CALLS := malloc calloc realloc reallocarray strdup mmap memfd_create socketpair
WRAP_FAULTY_CALLS := $(FAULTY_CALLS:%=-Wl,--wrap=%)

$(BUILD)/tests/faulty-gpuarbd: $(FAULT_INJECTION) $(DAEMON_OBJECTS) $(BACKEND_OBJECTS) $(COMMON)
	@mkdir -p $(@D)
	$(LINK) $(WRAP_FAULTY_CALLS) $(COMMON_LIBS)

$(BUILD)/tests/integration-chaos: $(FAULT_INJECTION) $(call objects,tests/chaos/chaos.c tests/chaos/client.c \
		tests/integration/harness.c tests/integration/raw.c $(wildcard client/lib/*.c)) $(COMMON) \
		| $(BUILD)/tests/faulty-gpuarbd
	$(LINK) $(WRAP_FAULTY_CALLS) $(COMMON_LIBS) $(call libs,cmocka)

test-programs: $(BUILD)/tests/integration-chaos

# 200 rounds of 50 faults.
.PHONY: check-chaos
check-chaos: all test-programs
	GPUARB_TEST_SCALE=100 $(BUILD)/tests/integration-chaos
