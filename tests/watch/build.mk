# Test doubles for the daemon's status and for NVML, which tests of gpuarbctl's views use.
NVML_DOUBLE := $(BUILD)/tests/doubles/libnvidia-ml.so.1

$(NVML_DOUBLE): $(call objects,tests/watch/nvml.c)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F)

$(BUILD)/tests/unit-ctl_views: $(call objects,tests/watch/fixture.c) | $(NVML_DOUBLE)

$(GATE_TESTS): | $(NVML_DOUBLE)

$(BUILD)/tests/integration-traps: | $(BUILD)/kernels/crashing.so
