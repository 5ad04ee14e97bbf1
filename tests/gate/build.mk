# The gate, on a double of the CUDA driver.
GATE_RIG := $(BUILD)/tests/gate
CUDA_DOUBLE := $(GATE_RIG)/libcuda.so.1
DOUBLE_SOURCES := $(wildcard tests/gate/double*.c)
GATE_TESTS := $(addprefix $(BUILD)/tests/integration-gate_,calls jobs overlap run watched)

# NVIDIA dictates the signatures.
DOUBLE_FLAGS := -Wno-unused-parameter -Wno-missing-prototypes
$(call objects,$(DOUBLE_SOURCES)): private ALL_CFLAGS += $(DOUBLE_FLAGS)
build/lint/tests/gate/double%.ok: TIDY_FLAGS += $(DOUBLE_FLAGS)

$(CUDA_DOUBLE): $(call objects,$(DOUBLE_SOURCES) base/clock.c)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F) -Wl,--default-symver -Wl,-Bsymbolic

$(GATE_RIG)/puppet $(GATE_RIG)/puppet.so: $(call objects,tests/gate/puppet.c base/clock.c) \
		$(CUDA_DOUBLE) $(CLIENT_LIB)
	$(LINK) $(CUDA_DOUBLE) $(if $(suffix $@),-shared) -Wl,-rpath,'$$ORIGIN:$$ORIGIN/../../lib'

$(GATE_RIG)/host: $(call objects,tests/gate/host.c)
	@mkdir -p $(@D)
	$(LINK)

$(GATE_TESTS): $(BUILD)/tests/integration-gate_%: $(BUILD)/obj/tests/gate/%.o \
		$(call objects,tests/gate/rig.c $(addprefix tests/integration/,harness.c raw.c)) $(COMMON) \
		| $(GATE) $(addprefix $(GATE_RIG)/,puppet puppet.so host)
	$(LINK) $(COMMON_LIBS) -lcmocka

test-programs: $(GATE_TESTS)
