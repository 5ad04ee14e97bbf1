# The chaos test, and a daemon and a library for it whose allocations can be made to fail.
SHORTAGE := $(call objects,tests/chaos/shortage.c)
SHORT_CALLS := malloc calloc realloc reallocarray strdup mmap memfd_create socketpair
WRAP_SHORT_CALLS := $(SHORT_CALLS:%=-Wl,--wrap=%)

$(BUILD)/tests/short-gpuarbd: $(SHORTAGE) $(DAEMON_OBJECTS) $(BACKEND_OBJECTS) $(COMMON)
	@mkdir -p $(@D)
	$(LINK) $(WRAP_SHORT_CALLS) $(COMMON_LIBS)

$(BUILD)/tests/integration-chaos: $(SHORTAGE) $(call objects,tests/chaos/chaos.c tests/chaos/actor.c \
		tests/integration/harness.c tests/integration/raw.c $(wildcard client/lib/*.c)) $(COMMON) \
		| $(BUILD)/tests/short-gpuarbd
	$(LINK) $(WRAP_SHORT_CALLS) $(COMMON_LIBS) $(call libs,cmocka)

test-programs: $(BUILD)/tests/integration-chaos

# 200 rounds of 50 blows.
.PHONY: check-chaos
check-chaos: all test-programs
	GPUARB_TEST_SCALE=100 $(BUILD)/tests/integration-chaos
