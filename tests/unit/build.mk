$(BUILD)/tests/unit-arbiter: $(call objects,tests/unit/arbiter/timeline.c)
$(BUILD)/tests/unit-arbiter_properties: $(call objects,tests/unit/arbiter/model.c)
$(BUILD)/tests/unit-config: $(call objects,$(addprefix daemon/server/,config.c lock_places.c \
	rule.c rule_reader.c identity.c cgroup_pattern.c))
$(BUILD)/tests/unit-failures: $(call objects,daemon/server/failures.c)
$(BUILD)/tests/unit-kernel_table: $(call objects,daemon/server/kernel_table.c)
$(BUILD)/tests/unit-truce: $(call objects,daemon/worker/truce.c)

$(BUILD)/tests/unit-tempo: $(call objects,client/preload/tempo.c)
$(BUILD)/tests/unit-habits: $(call objects,client/preload/habits.c)

$(BUILD)/tests/unit-ctl_output: $(call objects,client/ctl/table.c)
$(BUILD)/tests/unit-record_estimate: $(call objects,client/ctl/record/estimate.c)
$(BUILD)/tests/unit-record_loops: $(call objects,client/ctl/record/loops.c)
$(BUILD)/tests/unit-replay_summary: $(call objects,client/ctl/replay/summary.c)
$(BUILD)/tests/unit-scenario: $(SCENARIO_PARTS)
$(addprefix $(BUILD)/tests/unit-import_,csv json parts): $(call objects,$(IMPORT_SOURCES))
