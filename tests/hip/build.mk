# `make check-hip` runs the back end through AMD's real libamdhip64, over the stand-in for HSA.
HIP_6_VERSION := 6.3.3
HIP_6 ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpuarb/hip-$(HIP_6_VERSION)

STANDIN_SOURCES := $(wildcard tests/hip/standin/*.c)
STANDIN := $(call objects,$(STANDIN_SOURCES)) $(COMMON) tests/hip/standin/exports.map
LINK_STANDIN = $(LINK) -shared -Wl,--version-script=$(filter %.map,$^) -Wl,--no-as-needed

# HSA dictates the signatures, and declares some with an empty list of parameters.
STANDIN_FLAGS := -Wno-unused-parameter -Wno-missing-prototypes
$(call objects,$(STANDIN_SOURCES)): private ALL_CFLAGS += $(STANDIN_FLAGS)
build/lint/tests/hip/standin/%.ok: TIDY_FLAGS += $(STANDIN_FLAGS)

$(BUILD)/tests/standin-hip5.so: $(STANDIN)
	@mkdir -p $(@D)
	$(LINK_STANDIN) -l:libamdhip64.so.5

$(BUILD)/tests/standin-hip6.so: $(STANDIN) | $(HIP_6)/installed
	@mkdir -p $(@D)
	$(LINK_STANDIN) $(HIP_6)/lib/libamdhip64.so.6 -Wl,-rpath,$(HIP_6)/lib

$(HIP_6)/installed:
	$(RM) -r $(@D)
	micromamba create --yes --quiet --prefix $(@D) --override-channels --channel conda-forge \
		hip-runtime-amd=$(HIP_6_VERSION)
	touch $@

$(BUILD)/tests/hip-abi: $(call objects,tests/hip/abi.c) $(COMMON)
$(BUILD)/tests/hip-hardware: $(call objects,tests/hip/hardware.c tests/hip/log.c tests/backend/rig.c) \
	$(BACKEND_OBJECTS) $(COMMON)
$(BUILD)/tests/hip-%:
	@mkdir -p $(@D)
	$(LINK) $(COMMON) $(COMMON_LIBS) -lcmocka

OFFLOAD_BUNDLER ?= $(subst clang,clang-offload-bundler,$(CLANG))
$(KERNELS)/%.hipfb: $(addprefix $(KERNELS)/%.,$(AMD_TARGETS:=.co))
	$(OFFLOAD_BUNDLER) --type=o --bundle-align=4096 --output=$@ $(addprefix --input=,/dev/null $^) \
		--targets=$$(echo host-x86_64-unknown-linux-gnu \
		$(addprefix hipv4-amdgcn-amd-amdhsa--,$(AMD_TARGETS)) | tr ' ' ,)

$(BUILD)/tests/unit-event_clock: $(call objects,daemon/backend/event_clock.c)
$(BUILD)/tests/unit-hip_traits: $(call objects,daemon/backend/hip/traits.c)
$(BUILD)/tests/unit-hip_image: $(call objects,daemon/kernels/embed.c \
	$(addprefix daemon/backend/hip/,image.c metadata.c msgpack.c))
