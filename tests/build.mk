# A test takes the product's code from the archives.
PRODUCT_ARCHIVES := $(DAEMON_ARCHIVE) $(CTL_ARCHIVE) $(COMMON)

# A unit test is one file. A test that needs other test code adds those objects as prerequisites.
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/unit-%,$(wildcard tests/unit/*.c))

$(BUILD)/tests/unit-%: $(BUILD)/obj/tests/unit/%.o $(PRODUCT_ARCHIVES) $(CLIENT_LIB)
	@mkdir -p $(@D)
	$(LINK) $(PRODUCT_ARCHIVES) $(CLIENT_LIB) $(RPATH) $(COMMON_LIBS) $(TEST_LIBS) $(call libs,cmocka)

.PHONY: test-programs
test-programs: $(UNIT_TESTS)
test-programs: $(C_EXAMPLE) $(BUILD)/examples/client.py

$(call add_kernel_folders,tests/kernels tests/bench tests/gpu tests/hip)
