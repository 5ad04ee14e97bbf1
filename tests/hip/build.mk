# `make check-hip` runs the back end through AMD's real libamdhip64, over the stand-in for HSA.
HIP_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpuarb
HIP_6_VERSION := 6.3.3
HIP_6 := $(HIP_CACHE)/hip-$(HIP_6_VERSION)
HIP_7 := $(HIP_CACHE)/hip-7

# The folders of the releases that are not installed in the system.
hip_libraries_6 := $(HIP_6)/lib
hip_libraries_7 := $(HIP_7)/usr/lib/$(shell uname -m)-linux-gnu

# Links release $*. DT_RPATH, unlike DT_RUNPATH, also finds the libraries that HIP itself needs.
LINK_HIP = -Wl,--no-as-needed,--allow-shlib-undefined,--disable-new-dtags \
	$(or $(hip_libraries_$*:%=%/libamdhip64.so.$*),-l:libamdhip64.so.$*) \
	$(hip_libraries_$*:%=-Xlinker -rpath=%)

STANDIN_SOURCES := $(wildcard tests/hip/standin/*.c)
STANDIN := $(call objects,$(STANDIN_SOURCES)) $(COMMON) tests/hip/standin/exports.map

# HSA dictates the signatures, and declares some with an empty list of parameters.
STANDIN_FLAGS := -Wno-unused-parameter -Wno-missing-prototypes
$(call objects,$(STANDIN_SOURCES)): private ALL_CFLAGS += $(STANDIN_FLAGS)
build/lint/tests/hip/standin/%.ok: TIDY_FLAGS += $(STANDIN_FLAGS)

$(BUILD)/tests/standin-hip%.so: $(STANDIN)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,--version-script=$(filter %.map,$^) $(LINK_HIP)

LINK_HIP_PROGRAM = $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $< -Wl,--no-as-needed -L$(@D) \
	-l:standin-hip$*.so -Wl,-rpath,'$$ORIGIN' $(LINK_HIP)

$(BUILD)/tests/hip%-program: $(call objects,tests/hip/program.c) $(BUILD)/tests/standin-hip%.so
	$(LINK_HIP_PROGRAM)

$(BUILD)/tests/hip%-memory: $(call objects,tests/hip/memory_program.c) $(BUILD)/tests/standin-hip%.so
	$(LINK_HIP_PROGRAM)

HIP_TESTS := $(addprefix $(BUILD)/tests/hip-,abi hardware daemon gate machines real_program)
$(addprefix $(BUILD)/tests/hip-,gate machines real_program): $(BUILD)/tests/hip-%: \
	$(call objects,tests/hip/%.c tests/hip/log.c tests/gate/rig.c \
	$(addprefix tests/integration/,harness.c raw.c)) $(COMMON)
$(BUILD)/tests/hip-abi: $(call objects,tests/hip/abi.c) $(COMMON)
$(BUILD)/tests/hip-hardware: $(call objects,tests/hip/hardware.c tests/hip/log.c tests/backend/rig.c) \
	$(BACKEND_OBJECTS) $(COMMON)
$(BUILD)/tests/hip-daemon: $(call objects,tests/hip/daemon.c tests/hip/log.c \
	$(addprefix tests/integration/,harness.c raw.c session.c)) $(CLIENT_LIB) $(COMMON)
$(BUILD)/tests/hip-abi-7: $(BUILD)/obj/tests/hip/abi-7.o $(COMMON)
$(HIP_TESTS) $(BUILD)/tests/hip-abi-7:
	@mkdir -p $(@D)
	$(LINK) $(RPATH) $(COMMON) $(COMMON_LIBS) $(call libs,cmocka)

# The same test of our declarations, against HIP 7's headers.
$(BUILD)/obj/tests/hip/abi-7.o: tests/hip/abi.c $(FLAGS_FILE) $(HIP_7)/installed | $(PROTO_HEADER)
	$(CC) -isystem $(HIP_7)/usr/include $(ALL_CPPFLAGS) $(ALL_CFLAGS) \
		-Wno-deprecated-declarations -MD -MP -c $< -o $@

# gpuarb must read the bundles that clang writes, and not only its own.
OFFLOAD_BUNDLER ?= $(subst clang,clang-offload-bundler,$(CLANG))
$(KERNELS)/%.clang.hipfb: $(addprefix $(KERNELS)/%.,$(AMD_TARGETS:=.co))
	$(OFFLOAD_BUNDLER) --type=o --bundle-align=4096 --output=$@ $(addprefix --input=,/dev/null $^) \
		--targets=$$(echo host-x86_64-unknown-linux-gnu \
		$(addprefix hipv4-amdgcn-amd-amdhsa--,$(AMD_TARGETS)) | tr ' ' ,)

FETCH_HIP_6 = $(RM) -r "$(HIP_6)" && micromamba create --yes --quiet --prefix "$(HIP_6)" \
	--override-channels --channel conda-forge hip-runtime-amd=$(HIP_6_VERSION) && \
	touch "$(HIP_6)/installed"
HIP_RELEASES := 5 $(if $(wildcard $(HIP_6)/installed),6) $(if $(wildcard $(HIP_7)/installed),7)

# Which HIP releases exist is known only after the fetch, so a second make runs the tests.
.PHONY: check-hip check-hip-releases hip-test-programs
check-hip:
	@if [ ! -e "$(HIP_6)/installed" ] && command -v micromamba >/dev/null; then \
		echo "Fetching HIP $(HIP_6_VERSION) into $(HIP_6)"; $(FETCH_HIP_6) || true; fi
	@if [ ! -e "$(HIP_7)/installed" ] && command -v apt-get >/dev/null; then \
		echo "Fetching HIP 7 into $(HIP_7)"; tests/hip/fetch-hip-7 "$(HIP_7)" || true; fi
	@$(MAKE) --no-print-directory check-hip-releases

hip-test-programs: $(HIP_TESTS) $(if $(filter 7,$(HIP_RELEASES)),$(BUILD)/tests/hip-abi-7) \
	$(foreach program,program memory,$(HIP_RELEASES:%=$(BUILD)/tests/hip%-$(program))) \
	$(HIP_RELEASES:%=$(BUILD)/tests/standin-hip%.so) \
	$(addprefix $(KERNELS)/,$(addsuffix .so,builtin host_memory scenario scenario_huge) \
		testing.clang.hipfb brighten.so $(addsuffix .gfx1151.co,arithmetic testing))

check-hip-releases: all test-programs hip-test-programs
	@HIP_7="$(HIP_7)" PYTHONPATH=. PYTHONDONTWRITEBYTECODE=1 tests/hip/check-hip $(BUILD) $(HIP_RELEASES)
