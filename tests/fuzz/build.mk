# `make check-fuzz`, or for instance `make check-fuzz FUZZ_SECONDS=600 FUZZ_TARGETS='trace ring'`.
FUZZ_SECONDS ?= 3
FUZZ_TARGETS ?= requests lease_page packet ring config trace simulation import_csv \
	import_json scenario cuda_image hip_image elf
FUZZ := $(BUILD)/fuzzers

.PHONY: check-fuzz fuzzers
check-fuzz:
	@$(MAKE) --no-print-directory SANITIZE=fuzz CC=$(CLANG) CFLAGS='-O1 -gline-tables-only' fuzzers
	@tests/fuzz/run build/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

fuzzers: $(FUZZ_TARGETS:%=$(FUZZ)/%) $(FUZZ)/words

fuzz_objects = $(call objects,$(1:%=tests/fuzz/%.c))

# An ordinary build compiles the targets too, so that a change to a reader cannot break them unseen.
test-programs: $(if $(SANITIZE),,$(call objects,$(wildcard tests/fuzz/*.c)))

$(FUZZ_TARGETS:%=$(FUZZ)/%): $(COMMON) | $(addprefix $(KERNELS)/testing.,so ptx gfx90a.co)
	@mkdir -p $(@D)
	$(LINK) -fuse-ld=lld -fsanitize=fuzzer $(FUZZ_FLAGS) $(COMMON_LIBS)

$(addprefix $(FUZZ)/,packet ring trace elf): $(FUZZ)/%: $(call fuzz_objects,%)
$(addprefix $(FUZZ)/,config cuda_image hip_image): $(FUZZ)/%: $(call fuzz_objects,%) $(DAEMON_ARCHIVE)
$(addprefix $(FUZZ)/,simulation scenario): $(FUZZ)/%: $(call fuzz_objects,% quiet) $(CTL_ARCHIVE)

# Targets that share a program differ in their seeds.
$(FUZZ)/import_csv $(FUZZ)/import_json: $(call fuzz_objects,import quiet) $(CTL_ARCHIVE)
$(FUZZ)/requests $(FUZZ)/lease_page: $(call fuzz_objects,daemon host script) $(DAEMON_ARCHIVE) \
	$(call objects,base/timeslice.c)
$(FUZZ)/requests $(FUZZ)/lease_page: private FUZZ_FLAGS := -Wl,--wrap=cpu_task_run
$(addprefix $(FUZZ)/,simulation scenario import_csv import_json): \
	private FUZZ_FLAGS := -Wl,--wrap=notice

$(addprefix $(FUZZ)/,requests lease_page config trace simulation import_csv import_json scenario): \
	$(call fuzz_objects,text_mutator)

# libFuzzer's dictionary holds the protocol's field names and boundary numbers.
$(FUZZ)/words: proto/gpuarb.proto tests/fuzz/words
	@mkdir -p $(@D)
	{ sed -nE 's/.* ([a-z_]+) = [0-9]+;.*/" \1 "/p' $< | sort -u; cat $(word 2,$^); } >$@
