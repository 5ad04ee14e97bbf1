# `make check-python` tests the Python package on the CPU back end, on the CUDA double, and on HIP 5
# over the stand-in. `make check-install` tests the ways of installing it.
.PHONY: check-python
check-python: all $(addprefix $(BUILD)/,tests/gate/libcuda.so.1 tests/standin-hip5.so \
		kernels/builtin.hipfb kernels/builtin.so)
	@$(RUN_PYTHON_TESTS) $(addprefix tests/python/,hosted.py serving.py streams.py)
	@tests/hip/on-standin $(BUILD) 5 gfx90a env $(RUN_PYTHON_TESTS) tests/python/streams.py
