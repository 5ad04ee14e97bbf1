# `make check-NAME` runs NAME.py against the real engines that NAME.packages lists. The tests are
# skipped until `./dev test-clusters` has fetched those.
CLUSTER_CHECKS := $(patsubst tests/clusters/%.packages,check-%,$(wildcard tests/clusters/*.packages))

.PHONY: cluster-programs $(CLUSTER_CHECKS)
cluster-programs: all $(addprefix $(BUILD)/tests/gate/,program memory)

$(CLUSTER_CHECKS): check-%: cluster-programs
	@$(RUN_PYTHON_TESTS) -v tests/clusters/$*.py
