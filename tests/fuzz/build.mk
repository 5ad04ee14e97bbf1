# `make check-fuzz`, or for instance `make check-fuzz FUZZ_SECONDS=600 FUZZ_TARGETS='trace ring'`.
FUZZ_SECONDS ?= 3
FUZZ_TARGETS ?= requests lease_page packet ring config trace import_csv import_json \
	cuda_image hip_image elf
FUZZ := $(BUILD)/fuzzers

.PHONY: check-fuzz fuzzers
check-fuzz:
	@$(MAKE) --no-print-directory SANITIZE=fuzz CC=$(CLANG) CFLAGS='-O1 -gline-tables-only' fuzzers
	@tests/fuzz/run build/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

fuzzers: $(FUZZ_TARGETS:%=$(FUZZ)/%) $(FUZZ)/words

# Each target takes the members that it uses.
$(FUZZ)/product.a: $(filter-out %/daemon/main.o,$(DAEMON_OBJECTS)) $(BACKEND_OBJECTS) \
		$(call objects,$(IMPORT_SOURCES))
	@mkdir -p $(@D)
	$(RM) $@
	$(AR) qcs $@ $^

$(FUZZ_TARGETS:%=$(FUZZ)/%): $(FUZZ)/product.a $(COMMON) \
		| $(addprefix $(KERNELS)/testing.,so ptx gfx90a.co)
	$(LINK) -fuse-ld=lld -fsanitize=fuzzer $(FUZZ_FLAGS) $(COMMON_LIBS) -luv -lsystemd -lz

fuzz_objects = $(call objects,$(1:%=tests/fuzz/%.c))
$(addprefix $(FUZZ)/,packet ring config trace cuda_image hip_image elf): $(FUZZ)/%: \
	$(call fuzz_objects,%)

# Targets that share a program differ in their seeds.
$(FUZZ)/import_csv $(FUZZ)/import_json: $(call fuzz_objects,import)
$(FUZZ)/requests $(FUZZ)/lease_page: $(call fuzz_objects,daemon host script)
$(FUZZ)/requests $(FUZZ)/lease_page: private FUZZ_FLAGS := -Wl,--wrap=task_run

# A dictionary: the protocol's fields, and numbers at the edges.
$(FUZZ)/words: proto/gpuarb.proto tests/fuzz/words
	@mkdir -p $(@D)
	{ sed -nE 's/.* ([a-z_]+) = [0-9]+;.*/" \1 "/p' $< | sort -u; cat $(word 2,$^); } >$@
