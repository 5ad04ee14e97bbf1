# `make check-report` opens reports in a headless Chromium.
.PHONY: check-report
check-report: $(BUILD)/bin/gpuarbctl
	@$(RUN_PYTHON_TESTS) tests/report/page.py
