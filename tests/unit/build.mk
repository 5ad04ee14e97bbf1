$(BUILD)/tests/unit-arbiter: $(call objects,tests/unit/arbiter/timeline.c)
$(BUILD)/tests/unit-arbiter_properties: $(call objects,tests/unit/arbiter/model.c)
$(BUILD)/tests/unit-config: $(call objects,$(addprefix daemon/server/,config.c lock_places.c \
	rule.c rule_reader.c identity.c cgroup_pattern.c))
$(BUILD)/tests/unit-failures: $(call objects,daemon/server/failures.c)
$(BUILD)/tests/unit-kernel_table: $(call objects,daemon/server/kernel_table.c)
