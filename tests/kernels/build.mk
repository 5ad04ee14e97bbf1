TEST_MODULES := $(call kernel_modules,testing)
ifneq ($(and $(shell command -v ptxas),$(shell command -v fatbinary)),)
TEST_MODULES += $(KERNELS)/testing.cubin $(KERNELS)/testing.fatbin
endif

test-programs: $(TEST_MODULES)
