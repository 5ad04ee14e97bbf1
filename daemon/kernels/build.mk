# $(call add_kernel_folders,FOLDERS) adds rules that turn each X.c there into $(KERNELS)/X.so, X.ptx
# and X.<gfx>.co. X.hipfb bundles the code objects of AMD_TARGETS, and NVIDIA's tools can make X.cubin
# and X.fatbin. Kernel modules stand for clients' code, so they are built without sanitizers.
KERNELS := $(BUILD)/kernels

# AMD_CLANG compiles for the chips that are newer than CLANG: gfx950 needs clang 20.
AMD_CLANG ?= $(firstword $(foreach clang,clang-22 clang-21 clang-20 /opt/rocm/llvm/bin/clang,\
	$(shell command -v $(clang))))
amd_targets_of = $(if $(1),$(filter gfx%,\
	$(shell $(1) --target=amdgcn-amd-amdhsa -nogpulib --print-supported-cpus 2>&1 || true)))
CLANG_AMD_TARGETS := $(call amd_targets_of,$(CLANG))
KNOWN_AMD_TARGETS := $(sort $(CLANG_AMD_TARGETS) $(call amd_targets_of,$(AMD_CLANG)))

# HIP loads generic code from release 6.4, so the chips that older releases support are also named.
NAMED_AMD_TARGETS := gfx906 gfx908 gfx90a gfx942 gfx1030 gfx1100 gfx1101 gfx1201
AMD_TARGETS := $(sort $(NAMED_AMD_TARGETS) $(MORE_AMD_TARGETS) \
	$(filter gfx950 gfx9-generic gfx10-1-generic gfx10-3-generic gfx11-generic gfx12-generic,\
		$(KNOWN_AMD_TARGETS)))
KERNEL_FLAGS := -std=c11 -O2 $(WARNINGS) -I. -Iclient/include

define kernel_rule # suffix, command, folder
$(KERNELS)/%.$(1): $(3)/%.c $(FLAGS_FILE)
	@mkdir -p $$(@D) $(BUILD)/obj/kernels
	$(2) $(KERNEL_FLAGS) -MD -MP -MF $(BUILD)/obj/kernels/$$(@F).d $$< -o $$@
endef

COMPILE_SO := $(CC) -shared -fPIC
# No CUDA toolkit is needed. If clang found one that is newer than itself, it would warn.
COMPILE_PTX := $(CLANG) --target=nvptx64-nvidia-cuda -march=sm_60 --cuda-feature=+ptx63 \
	-ffreestanding --cuda-path=/nonexistent -S
# HIP 5.2 loads only version 4 of the format. A generic target needs version 6, of which clang 19
# warns, so the other targets are left to find the source's faults.
compile_amd = $(if $(filter $(1),$(CLANG_AMD_TARGETS)),$(CLANG),$(or $(AMD_CLANG),$(CLANG))) \
	--target=amdgcn-amd-amdhsa -mcpu=$(1) -nogpulib -ffreestanding \
	-mcode-object-version=$(if $(filter %-generic,$(1)),6 -w,4)

add_kernel_folders = $(foreach folder,$(1), \
	$(eval $(call kernel_rule,so,$(COMPILE_SO),$(folder))) \
	$(eval $(call kernel_rule,ptx,$(COMPILE_PTX),$(folder))) \
	$(foreach gfx,$(sort $(AMD_TARGETS) $(KNOWN_AMD_TARGETS)), \
		$(eval $(call kernel_rule,$(gfx).co,$(call compile_amd,$(gfx)),$(folder)))))

$(call add_kernel_folders,daemon/kernels examples)

$(KERNELS)/%.hipfb: tools/bundle-code-objects $(addprefix $(KERNELS)/%.,$(AMD_TARGETS:=.co))
	$^ >$@

$(KERNELS)/%.cubin: $(KERNELS)/%.ptx
	ptxas -arch=sm_90 $< -o $@

$(KERNELS)/%.fatbin: $(KERNELS)/%.cubin $(KERNELS)/%.ptx
	fatbinary -64 --create=$@ --image3=kind=elf,sm=90,file=$< \
		--image3=kind=ptx,sm=60,file=$(word 2,$^)

# $(call kernel_modules,X) lists module X in every format that needs no vendor's tools.
kernel_modules = $(addprefix $(KERNELS)/$(1).,so ptx hipfb $(AMD_TARGETS:=.co))

ALL_CPPFLAGS += -DKERNELS_FOLDER='"$(KERNELS)"'
$(call objects,daemon/kernels/embed.c): $(filter-out %.so,$(call kernel_modules,builtin))
$(call objects,client/lab/scenario/hosted.c): \
	$(filter-out %.so,$(call kernel_modules,scenario) $(call kernel_modules,scenario_huge))
$(call objects,daemon/kernels/embed_cpu.c): private ALL_CFLAGS += -O2 -fno-sanitize=all
$(call objects,daemon/backend/hip/host_memory.c): $(KERNELS)/host_memory.hipfb
