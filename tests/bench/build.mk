# Run `make bench`, or for instance `make bench BENCH_FLAGS='--breakdown roundtrip short'`.
BENCH := $(BUILD)/bench/gpuarb-bench
BENCH_SOURCES := $(filter-out %/workloads.c %/many_streams.c %/gated_calls.c,\
	$(wildcard tests/bench/*.c))
BENCH_SCRIPTS := $(patsubst tests/%,$(BUILD)/%,$(wildcard tests/bench/*.sh tests/bench/*.py \
	tests/bench/pytorch/*.py))

$(BENCH): $(call objects,$(BENCH_SOURCES)) $(CTL_ARCHIVE) $(COMMON) $(CLIENT_LIB) | $(call kernel_modules,workloads) \
		$(BUILD)/bench/demo.jsonl $(BUILD)/bench/many-streams $(BUILD)/bench/gated-calls \
		$(BENCH_SCRIPTS)
	@mkdir -p $(@D)
	$(LINK) $(RPATH) $(COMMON_LIBS)

$(BUILD)/bench/many-streams: $(call objects,tests/bench/many_streams.c) \
		$(BUILD)/tests/gate/libcuda.so.1
	@mkdir -p $(@D)
	$(LINK) $(BUILD)/tests/gate/libcuda.so.1

$(BUILD)/bench/gated-calls: $(call objects,tests/bench/gated_calls.c) \
		$(BUILD)/tests/gate/libcuda.so.1 $(CLIENT_LIB)
	@mkdir -p $(@D)
	$(LINK) $(BUILD)/tests/gate/libcuda.so.1 $(RPATH)

$(BUILD)/bench/demo.jsonl: configs/demo.jsonl
	install -D -m 644 $< $@

$(BENCH_SCRIPTS): $(BUILD)/%: tests/%
	install -D -m 644 $< $@

.PHONY: bench
bench: all $(BENCH)
	$(BENCH) --json $(BUILD)/bench/results.json $(BENCH_FLAGS)

test-programs: $(if $(SANITIZE),,$(BENCH))
