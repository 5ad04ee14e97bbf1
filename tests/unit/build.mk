$(BUILD)/tests/unit-arbiter: $(call objects,tests/unit/arbiter/timeline.c)
$(BUILD)/tests/unit-arbiter_properties: $(call objects,tests/unit/arbiter/model.c)

# The gate is in no archive.
$(BUILD)/tests/unit-launch_bound: $(call objects,client/gate/launch_bound.c)
$(BUILD)/tests/unit-launch_predictor: $(call objects,client/gate/launch_predictor.c)
