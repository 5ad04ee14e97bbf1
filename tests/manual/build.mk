# `make check-manual` runs the commands of the README and the guides.
MANUAL_ROOT := $(BUILD)/tests/manual

.PHONY: check-manual
check-manual: all $(BUILD)/examples/client.py $(BUILD)/tests/gate/libcuda.so.1
	@$(RM) -r $(MANUAL_ROOT)
	@$(MAKE) --silent install install-python PREFIX=/usr DESTDIR=$(MANUAL_ROOT)
	@$(RUN_PYTHON_TESTS) $(if $(V),-v) tests/manual/guides.py
