# `make check-hip` runs the back end through AMD's real libamdhip64, over the stand-in for HSA.
HIP_6_VERSION := 6.3.3
HIP_6 := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpuarb/hip-$(HIP_6_VERSION)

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

$(BUILD)/tests/standin-hip6.so: $(STANDIN)
	@mkdir -p $(@D)
	$(LINK_STANDIN) $(HIP_6)/lib/libamdhip64.so.6 -Wl,-rpath,$(HIP_6)/lib

LINK_HIP_PROGRAM = $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $< -Wl,--no-as-needed -L$(@D) -l:standin-hip$*.so \
	-L$(HIP_6)/lib -l:libamdhip64.so.$* -Wl,--allow-shlib-undefined \
	-Wl,-rpath,'$$ORIGIN'$(if $(filter 6,$*),:$(HIP_6)/lib)

$(BUILD)/tests/hip%-program: $(call objects,tests/hip/program.c) $(BUILD)/tests/standin-hip%.so
	$(LINK_HIP_PROGRAM)

$(BUILD)/tests/hip%-memory: $(call objects,tests/hip/memory_program.c) $(BUILD)/tests/standin-hip%.so
	$(LINK_HIP_PROGRAM)

HIP_TESTS := $(addprefix $(BUILD)/tests/hip-,abi hardware daemon gate)
$(BUILD)/tests/hip-gate: $(call objects,tests/hip/gate.c tests/gate/rig.c \
	$(addprefix tests/integration/,harness.c raw.c)) $(COMMON)
$(BUILD)/tests/hip-abi: $(call objects,tests/hip/abi.c) $(COMMON)
$(BUILD)/tests/hip-hardware: $(call objects,tests/hip/hardware.c tests/hip/log.c tests/backend/rig.c) \
	$(BACKEND_OBJECTS) $(COMMON)
$(BUILD)/tests/hip-daemon: $(call objects,tests/hip/daemon.c tests/hip/log.c \
	$(addprefix tests/integration/,harness.c raw.c session.c)) $(CLIENT_LIB) $(COMMON)
$(HIP_TESTS):
	@mkdir -p $(@D)
	$(LINK) $(RPATH) $(COMMON) $(COMMON_LIBS) $(call libs,cmocka)

OFFLOAD_BUNDLER ?= $(subst clang,clang-offload-bundler,$(CLANG))
$(KERNELS)/%.hipfb: $(addprefix $(KERNELS)/%.,$(AMD_TARGETS:=.co))
	$(OFFLOAD_BUNDLER) --type=o --bundle-align=4096 --output=$@ $(addprefix --input=,/dev/null $^) \
		--targets=$$(echo host-x86_64-unknown-linux-gnu \
		$(addprefix hipv4-amdgcn-amd-amdhsa--,$(AMD_TARGETS)) | tr ' ' ,)

FETCH_HIP_6 = $(RM) -r "$(HIP_6)" && micromamba create --yes --quiet --prefix "$(HIP_6)" \
	--override-channels --channel conda-forge hip-runtime-amd=$(HIP_6_VERSION) && \
	touch "$(HIP_6)/installed"
HIP_RELEASES := 5 $(if $(wildcard $(HIP_6)/installed),6)

# Which HIP releases exist is known only after the fetch, so a second make runs the tests.
.PHONY: check-hip check-hip-releases
check-hip:
	@if [ ! -e "$(HIP_6)/installed" ] && command -v micromamba >/dev/null; then \
		echo "Fetching HIP $(HIP_6_VERSION) into $(HIP_6)"; $(FETCH_HIP_6) || true; fi
	@$(MAKE) --no-print-directory check-hip-releases

check-hip-releases: all test-programs $(HIP_TESTS) $(HIP_RELEASES:%=$(BUILD)/tests/standin-hip%.so) \
		$(foreach program,program memory,$(HIP_RELEASES:%=$(BUILD)/tests/hip%-$(program))) \
		$(addprefix $(KERNELS)/,builtin.so host_memory.so scenario.so scenario_huge.so builtin.hipfb testing.hipfb)
	@tests/hip/check-hip $(BUILD) $(HIP_RELEASES)
