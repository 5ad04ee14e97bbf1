SIMULATOR_TESTS := $(addprefix $(BUILD)/tests/unit-simulator_,minimums runs timelines shares model preemption random)

$(BUILD)/tests/unit-simulator_%: $(BUILD)/obj/tests/simulator/%.o \
		$(call objects,tests/simulator/rig.c) $(CTL_ARCHIVE) $(COMMON)
	@mkdir -p $(@D)
	$(LINK) $(COMMON_LIBS) $(call libs,cmocka)

test-programs: $(SIMULATOR_TESTS)
