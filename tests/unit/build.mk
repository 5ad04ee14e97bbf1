$(BUILD)/tests/unit-arbiter $(BUILD)/tests/unit-arbiter_textbook $(BUILD)/tests/unit-invariants: \
	$(call objects,tests/unit/arbiter/timeline.c)
$(BUILD)/tests/unit-arbiter_properties: $(call objects,tests/unit/arbiter/model.c)

# The gate's objects are in no archive, so these tests name the ones that they need.
$(BUILD)/tests/unit-launch_bound: $(call objects,client/gate/launch_bound.c)
$(BUILD)/tests/unit-gap_meter: $(call objects,client/gate/gap_meter.c)
$(BUILD)/tests/unit-launch_predictor: $(call objects,client/gate/launch_predictor.c)
