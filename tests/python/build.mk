# `make check-python` tests the Python package on the CPU back end and on the CUDA double.
# `make check-hip` runs tests/python/streams.py on HIP, and `make check-install` installs the package.
.PHONY: check-python
check-python: all $(BUILD)/tests/gate/libcuda.so.1
	@$(RUN_PYTHON_TESTS) $(addprefix tests/python/,hosted.py serving.py streams.py)
