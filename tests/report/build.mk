# `make check-report` opens reports in a headless Chromium.
.PHONY: check-report
check-report: $(BUILD)/bin/gpuarbctl
	@$(RUN_PYTHON_TESTS) $(addprefix tests/report/,page.py figures.py screens.py)
