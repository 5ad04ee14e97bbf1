# Turns X.c, in any of KERNEL_FOLDERS, into $(KERNELS)/X.so, X.ptx and X.<gfx>.co, and, with
# NVIDIA's tools, X.cubin and X.fatbin. Modules are clients' code: they get no sanitizer.
KERNELS := $(BUILD)/kernels
KERNEL_FOLDERS := daemon/kernels examples tests/kernels tests/bench tests/gpu tests/hip
AMD_TARGETS := gfx906 gfx90a gfx942 gfx1030 gfx1100 gfx1201
KERNEL_FLAGS := -std=c11 -O2 $(WARNINGS) -I. -Iclient/include

define kernel_rule # suffix, command, folder
$(KERNELS)/%.$(1): $(3)/%.c
	@mkdir -p $$(@D) $(BUILD)/obj/kernels
	$(2) $(KERNEL_FLAGS) -MD -MP -MF $(BUILD)/obj/kernels/$$(@F).d $$< -o $$@
endef
kernel_rules = $(foreach folder,$(KERNEL_FOLDERS),$(eval $(call kernel_rule,$(1),$(2),$(folder))))

$(call kernel_rules,so,$(CC) -shared -fPIC)
# Left to look for a CUDA toolkit, which it does not need, clang warns of one newer than itself.
$(call kernel_rules,ptx,$(CLANG) --target=nvptx64-nvidia-cuda -march=sm_60 --cuda-feature=+ptx63 \
	-ffreestanding --cuda-path=/nonexistent -S)
$(foreach gfx,$(AMD_TARGETS),$(call kernel_rules,$(gfx).co,$(CLANG) --target=amdgcn-amd-amdhsa \
	-mcpu=$(gfx) -mcode-object-version=4 -nogpulib -ffreestanding))

$(KERNELS)/%.cubin: $(KERNELS)/%.ptx
	ptxas -arch=sm_90 $< -o $@

$(KERNELS)/%.fatbin: $(KERNELS)/%.cubin $(KERNELS)/%.ptx
	fatbinary -64 --create=$@ --image3=kind=elf,sm=90,file=$< \
		--image3=kind=ptx,sm=60,file=$(word 2,$^)

# $(call kernel_modules,X): X in every format that needs no vendor's tools.
kernel_modules = $(addprefix $(KERNELS)/$(1).,so ptx $(AMD_TARGETS:=.co))

ALL_CPPFLAGS += -DKERNELS_FOLDER='"$(KERNELS)"'
$(call objects,daemon/kernels/embed.c): $(filter-out %.so,$(call kernel_modules,builtin))
$(call objects,client/ctl/scenario/modules.c): \
	$(filter-out %.so,$(call kernel_modules,scenario) $(call kernel_modules,scenario_huge))
$(call objects,daemon/kernels/embed_cpu.c): private ALL_CFLAGS += -O2 -fno-sanitize=all
$(call objects,daemon/backend/hip/host_memory.c): $(AMD_TARGETS:%=$(KERNELS)/host_memory.%.co)
