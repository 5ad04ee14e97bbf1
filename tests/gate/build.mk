# The gate, on a double of the CUDA driver.
GATE_RIG := $(BUILD)/tests/gate
CUDA_DOUBLE := $(GATE_RIG)/libcuda.so.1
NVIDIACTL_FAKE := $(GATE_RIG)/libnvidiactl.so.1
DOUBLE_SOURCES := $(wildcard tests/gate/double*.c)
GATE_TESTS := $(addprefix $(BUILD)/tests/integration-gate_,processes stub random unpaid \
	calls classes drivers platforms jobs overlap run upgrade watched \
	charges memory minimums slices slice_failures slice_pacing slice_surveys slice_workers \
	streaks swap_failures swap_moves swap_reports swap_room)

# NVIDIA dictates the signatures.
DOUBLE_FLAGS := -Wno-unused-parameter -Wno-missing-prototypes
$(call objects,$(DOUBLE_SOURCES)): private ALL_CFLAGS += $(DOUBLE_FLAGS)
build/lint/tests/gate/double%.ok: TIDY_FLAGS += $(DOUBLE_FLAGS)

$(CUDA_DOUBLE): $(call objects,$(DOUBLE_SOURCES) base/clock.c)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F) -Wl,--default-symver -Wl,-Bsymbolic

# A driver in two parts. Both give their symbols the version that the program was linked against.
FORWARDER := $(GATE_RIG)/forwarding/libcuda.so.1
$(FORWARDER).1: $(call objects,$(DOUBLE_SOURCES) base/clock.c)
	@mkdir -p $(@D)
	echo 'libcuda.so.1 { *; };' >$@.map
	$(LINK) -shared -Wl,-soname,$(@F) -Wl,--version-script,$@.map -Wl,-Bsymbolic

$(FORWARDER): $(call objects,tests/gate/forwarder.c) $(FORWARDER).1
	$(LINK) -shared -Wl,-soname,$(@F) -Wl,--default-symver -Wl,--no-as-needed $@.1

DRIVER_535 := $(GATE_RIG)/535/libcuda.so.1
$(DRIVER_535): tests/gate/driver_535.map $(call objects,$(DOUBLE_SOURCES) base/clock.c)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F) -Wl,--version-script,$< -Wl,-Bsymbolic

$(NVIDIACTL_FAKE): $(call objects,tests/gate/nvidiactl.c base/clock.c)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F) -Wl,-Bsymbolic

# The program calls nothing in the fake, but needs it to come between the gate and libc.
$(GATE_RIG)/program $(GATE_RIG)/program.so: $(call objects,tests/gate/program.c base/clock.c) \
		$(CUDA_DOUBLE) $(NVIDIACTL_FAKE) $(CLIENT_LIB)
	$(LINK) $(CUDA_DOUBLE) -Wl,--no-as-needed $(NVIDIACTL_FAKE) $(if $(suffix $@),-shared) \
		-Wl,-rpath,'$$ORIGIN:$$ORIGIN/../../lib'

$(GATE_RIG)/random_program: $(call objects,tests/gate/random_program.c base/clock.c) \
		$(CUDA_DOUBLE) $(CLIENT_LIB)
	$(LINK) $(CUDA_DOUBLE) -Wl,-rpath,'$$ORIGIN:$$ORIGIN/../../lib'

$(GATE_RIG)/dlsym_shim.so: $(call objects,tests/gate/dlsym_shim.c)
	@mkdir -p $(@D)
	$(LINK) -shared

$(GATE_RIG)/old/libcuda.so.1: $(call objects,tests/gate/old_driver.c)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F)

$(BUILD)/tests/integration-gate_random: | $(GATE_RIG)/random_program
$(addprefix $(BUILD)/tests/integration-gate_,processes stub): | $(addprefix $(GATE_RIG)/, \
	loading_program sanitized_program dlsym_shim.so old/libcuda.so.1 \
	linked_plugin.so opening_plugin.so)

$(GATE_RIG)/%_plugin.so: $(BUILD)/obj/tests/gate/%_plugin.o $(CUDA_DOUBLE)
	$(LINK) $(CUDA_DOUBLE) -shared

# The program has AddressSanitizer's runtime even in the plain build.
$(GATE_RIG)/sanitized_program: $(call objects,tests/gate/loading_program.c)
	@mkdir -p $(@D)
	$(LINK) $(if $(SANITIZE),,-fsanitize=address)

$(GATE_RIG)/host $(GATE_RIG)/loading_program: $(GATE_RIG)/%: $(BUILD)/obj/tests/gate/%.o
	@mkdir -p $(@D)
	$(LINK)

# A program that allocates, and an NVML that reports what it has.
NVML_OF_DOUBLE := $(GATE_RIG)/nvml/libnvidia-ml.so.1
$(call objects,tests/gate/memory_nvml.c): private ALL_CFLAGS += $(DOUBLE_FLAGS)
build/lint/tests/gate/memory_nvml.c.ok: TIDY_FLAGS += $(DOUBLE_FLAGS)
$(NVML_OF_DOUBLE): $(call objects,tests/gate/memory_nvml.c) $(CUDA_DOUBLE)
	@mkdir -p $(@D)
	$(LINK) $(CUDA_DOUBLE) -shared -Wl,-soname,$(@F) -Wl,-Bsymbolic

$(GATE_RIG)/memory: $(call objects,tests/gate/memory_program.c) $(CUDA_DOUBLE) $(CLIENT_LIB) \
		| $(NVML_OF_DOUBLE)
	$(LINK) $(CUDA_DOUBLE) -Wl,-rpath,'$$ORIGIN:$$ORIGIN/../../lib'

$(addprefix $(BUILD)/tests/integration-gate_,classes memory): | $(GATE_RIG)/memory

# A program whose memory is swapped, and two libraries that keep its memory on the GPU.
$(GATE_RIG)/swap: $(call objects,tests/gate/swap_program.c tests/gate/swap_buffers.c base/clock.c) \
		$(CUDA_DOUBLE) $(CLIENT_LIB)
	$(LINK) $(CUDA_DOUBLE) -Wl,-rpath,'$$ORIGIN:$$ORIGIN/../../lib'

SWAP_LIBRARIES := $(addprefix $(GATE_RIG)/swapping/,libnccl.so.2 libfuture.so)
$(GATE_RIG)/swapping/libnccl.so.2: $(call objects,tests/gate/swap_nccl.c)
$(GATE_RIG)/swapping/libfuture.so: $(call objects,tests/gate/swap_future.c)
$(SWAP_LIBRARIES): $(CUDA_DOUBLE)
	@mkdir -p $(@D)
	$(LINK) $(CUDA_DOUBLE) -shared

$(filter $(BUILD)/tests/integration-gate_swap_%,$(GATE_TESTS)): \
	$(call objects,tests/gate/swap_rig.c) | $(GATE_RIG)/swap $(SWAP_LIBRARIES)

$(BUILD)/tests/integration-gate_platforms: | $(DRIVER_535) $(GATE_RIG)/memory $(GATE_RIG)/swap

$(GATE_TESTS): $(BUILD)/tests/integration-gate_%: $(BUILD)/obj/tests/gate/%.o \
		$(call objects,$(addprefix tests/gate/,rig.c slice_rig.c) \
		$(addprefix tests/integration/,harness.c raw.c session.c)) $(CLIENT_LIB) $(COMMON) \
		| $(GATE) $(FORWARDER) $(addprefix $(GATE_RIG)/,program program.so host)
	$(LINK) $(RPATH) $(COMMON_LIBS) $(call libs,cmocka)

test-programs: $(GATE_TESTS)
