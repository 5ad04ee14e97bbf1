# `make check-compatibility` checks this build against what earlier releases made public.
.PHONY: check-compatibility public-surface
check-compatibility: all $(BUILD)/examples/gpuarb_pb2.py
	@CLANG=$(CLANG) $(RUN_PYTHON_TESTS) $(addprefix tests/compatibility/,version_1.py languages.py)

# Run `make public-surface` before a release, to add newly public names to the stored list.
SURFACE := tests/compatibility/v1/surface.txt
public-surface: all $(BUILD)/examples/gpuarb_pb2.py
	CLANG=$(CLANG) /usr/bin/python3 -B -m tests.compatibility.surface >$(BUILD)/surface.txt
	LC_ALL=C sort -u -o $(SURFACE) $(SURFACE) $(BUILD)/surface.txt
