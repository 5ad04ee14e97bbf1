SIMULATOR_TESTS := $(addprefix $(BUILD)/tests/unit-simulator_,timelines shares model preemption random)

$(BUILD)/tests/unit-simulator_%: $(BUILD)/obj/tests/simulator/%.o $(COMMON) $(call objects, \
		tests/simulator/rig.c $(addprefix client/ctl/replay/,cue.c plan.c progress.c) \
		$(wildcard client/ctl/simulator/*.c))
	@mkdir -p $(@D)
	$(LINK) $(COMMON) $(COMMON_LIBS) $(call libs,cmocka)

test-programs: $(SIMULATOR_TESTS)
