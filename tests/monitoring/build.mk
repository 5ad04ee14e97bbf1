# `make check-monitoring` checks the alert rules and the dashboard with Prometheus.
.PHONY: check-monitoring
check-monitoring: all
	@$(RUN_PYTHON_TESTS) tests/monitoring/prometheus.py
