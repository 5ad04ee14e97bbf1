# Programs that drive a back end directly, with no daemon.
BACKEND_TESTS := $(BUILD)/tests/backend-conformance $(BUILD)/tests/backend-cpu

$(BUILD)/tests/backend-conformance: \
	$(call objects,$(addprefix tests/backend/,conformance.c memory.c modules.c arithmetic.c \
		streams.c graphs.c)) | $(call kernel_modules,arithmetic)
$(BUILD)/tests/backend-cpu: $(call objects,tests/backend/cpu.c) \
	| $(addprefix $(KERNELS)/,builtin.so future_format.so no_table.so)

$(BACKEND_TESTS): $(call objects,tests/backend/rig.c) $(BACKEND_OBJECTS) $(COMMON) \
		| $(call kernel_modules,testing)
	@mkdir -p $(@D)
	$(LINK) $(COMMON) $(COMMON_LIBS) $(call libs,cmocka)

test-programs: $(BACKEND_TESTS)
