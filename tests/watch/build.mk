# What gpuarbctl makes of a status and of the drivers' lists, with doubles for both.
NVML_DOUBLE := $(BUILD)/tests/doubles/libnvidia-ml.so.1

$(NVML_DOUBLE): $(call objects,tests/watch/nvml.c)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F)

$(BUILD)/tests/unit-ctl_views: $(call objects,tests/watch/fixture.c) | $(NVML_DOUBLE)

$(GATE_TESTS): | $(NVML_DOUBLE)

$(BUILD)/tests/integration-traps: | $(BUILD)/kernels/crashing.so
