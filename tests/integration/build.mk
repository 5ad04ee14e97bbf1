# Each integration test is one source file and runs real daemons. It finds the programs and modules
# that it needs relative to its own path.
HARNESS_SOURCES := $(addprefix tests/integration/,harness.c raw.c session.c)
HARNESS := $(call objects,$(HARNESS_SOURCES))
INTEGRATION_TESTS := $(patsubst tests/integration/%.c,$(BUILD)/tests/integration-%,\
	$(filter-out $(HARNESS_SOURCES),$(wildcard tests/integration/*.c)))

$(BUILD)/tests/integration-%: $(BUILD)/obj/tests/integration/%.o $(HARNESS) $(CTL_ARCHIVE) \
		$(CLIENT_LIB) $(COMMON)
	@mkdir -p $(@D)
	$(LINK) $(RPATH) $(COMMON_LIBS) $(TEST_LIBS) $(call libs,cmocka)

$(BUILD)/tests/integration-lease_streams: | $(BUILD)/tests/gate/libcuda.so.1
$(BUILD)/tests/integration-ctl_top: TEST_LIBS += $(call libs,vterm)

test-programs: $(INTEGRATION_TESTS)

$(BUILD)/tests/probe.so: $(call objects,tests/integration/plugins/probe.c)
	@mkdir -p $(@D)
	$(LINK) -shared

test-programs: $(BUILD)/tests/probe.so
