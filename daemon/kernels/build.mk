# $(call add_kernel_folders,FOLDERS) adds rules that turn each X.c there into $(KERNELS)/X.so, X.ptx
# and X.<gfx>.co. NVIDIA's tools can then make X.cubin and X.fatbin. Kernel modules stand for
# clients' code, so they are built without sanitizers.
KERNELS := $(BUILD)/kernels
AMD_TARGETS := gfx906 gfx90a gfx942 gfx1030 gfx1100 gfx1201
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
COMPILE_AMD := $(CLANG) --target=amdgcn-amd-amdhsa -mcode-object-version=4 -nogpulib -ffreestanding

add_kernel_folders = $(foreach folder,$(1), \
	$(eval $(call kernel_rule,so,$(COMPILE_SO),$(folder))) \
	$(eval $(call kernel_rule,ptx,$(COMPILE_PTX),$(folder))) \
	$(foreach gfx,$(AMD_TARGETS), \
		$(eval $(call kernel_rule,$(gfx).co,$(COMPILE_AMD) -mcpu=$(gfx),$(folder)))))

$(call add_kernel_folders,daemon/kernels examples)

$(KERNELS)/%.cubin: $(KERNELS)/%.ptx
	ptxas -arch=sm_90 $< -o $@

$(KERNELS)/%.fatbin: $(KERNELS)/%.cubin $(KERNELS)/%.ptx
	fatbinary -64 --create=$@ --image3=kind=elf,sm=90,file=$< \
		--image3=kind=ptx,sm=60,file=$(word 2,$^)

# $(call kernel_modules,X) lists module X in every format that needs no vendor's tools.
kernel_modules = $(addprefix $(KERNELS)/$(1).,so ptx $(AMD_TARGETS:=.co))

ALL_CPPFLAGS += -DKERNELS_FOLDER='"$(KERNELS)"'
$(call objects,daemon/kernels/embed.c): $(filter-out %.so,$(call kernel_modules,builtin))
$(call objects,client/lab/scenario/hosted.c): \
	$(filter-out %.so,$(call kernel_modules,scenario) $(call kernel_modules,scenario_huge))
$(call objects,daemon/kernels/embed_cpu.c): private ALL_CFLAGS += -O2 -fno-sanitize=all
$(call objects,daemon/backend/hip/host_memory.c): $(AMD_TARGETS:%=$(KERNELS)/host_memory.%.co)
