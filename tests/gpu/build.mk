# `make check-gpu`, and the tests of the CUDA back end that need no GPU.
GPU_PROGRAMS := $(BUILD)/tests/gpu-find $(BUILD)/tests/gpu-cuda

$(GPU_PROGRAMS): $(BUILD)/tests/gpu-%: $(BUILD)/obj/tests/gpu/%.o $(BACKEND_OBJECTS) $(COMMON)
	@mkdir -p $(@D)
	$(LINK) $(COMMON_LIBS) $(call libs,cmocka)

$(BUILD)/tests/cuda-plugin.so: $(call objects,tests/gpu/cuda_plugin.c) $(COMMON)
	@mkdir -p $(@D)
	$(LINK) -shared $(COMMON_LIBS)

test-programs: $(GPU_PROGRAMS) $(BUILD)/tests/cuda-plugin.so

.PHONY: check-gpu
check-gpu: all test-programs
	@tests/gpu/check-gpu $(BUILD)
	@tests/gpu/check-scenarios $(BUILD) $(or $(GPUARB_TEST_DATA),../shared/data)/scenarios \
		$(BUILD)/scenarios

lint-python: PYTHON_FILES += tests/gpu/check-scenarios

CUDA_HOME ?= /usr/local/cuda
$(call objects,tests/unit/cuda_abi.c tests/unit/nvml_abi.c): \
	private ALL_CPPFLAGS += -idirafter $(CUDA_HOME)/include

ifneq ($(and $(shell command -v ptxas),$(shell command -v fatbinary)),)
$(call objects,tests/unit/cuda_image.c): $(KERNELS)/testing.cubin $(KERNELS)/testing.fatbin
$(call objects,tests/unit/cuda_image.c): private ALL_CPPFLAGS += -DHAVE_NVIDIA_TOOLS
endif
