# Programs that drive a back end directly, with no daemon.
BACKEND_RIG := $(call objects,tests/backend/rig.c) $(BACKEND_OBJECTS) $(COMMON)

$(BUILD)/tests/backend-conformance: $(BACKEND_RIG) \
	$(call objects,$(addprefix tests/backend/,conformance.c memory.c modules.c streams.c graphs.c))

$(BUILD)/tests/backend-conformance: | $(call kernel_modules,testing)
	@mkdir -p $(@D)
	$(LINK) $(COMMON) $(COMMON_LIBS) -lcmocka

test-programs: $(BUILD)/tests/backend-conformance
