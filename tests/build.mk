# A unit test is one file. One that needs more than the common code adds objects as prerequisites.
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/unit-%,$(wildcard tests/unit/*.c))

$(BUILD)/tests/unit-%: $(BUILD)/obj/tests/unit/%.o $(COMMON)
	@mkdir -p $(@D)
	$(LINK) $(COMMON) $(COMMON_LIBS) $(TEST_LIBS) -lcmocka

.PHONY: test-programs
test-programs: $(UNIT_TESTS)
