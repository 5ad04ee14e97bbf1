CTL_OBJECTS := $(call objects,$(wildcard client/ctl/*.c client/ctl/*/*.c client/ctl/*/*/*.c))

$(BUILD)/bin/gpuarbctl: $(CTL_OBJECTS) $(COMMON) $(CLIENT_LIB)
	@mkdir -p $(@D)
	$(LINK) $(RPATH) $(COMMON_LIBS) -lz

all: $(BUILD)/bin/gpuarbctl

$(call objects,client/ctl/report/page.c): $(wildcard client/ctl/report/page/*)

$(BUILD)/tests/unit-replay_summary: $(call objects,client/ctl/replay/summary.c)
$(BUILD)/tests/integration-ctl_record: $(call objects,client/ctl/query.c \
	$(filter-out %/record.c,$(wildcard client/ctl/record/*.c)))
$(BUILD)/tests/unit-record_estimate: $(call objects,client/ctl/record/estimate.c)
$(BUILD)/tests/unit-record_loops: $(call objects,client/ctl/record/loops.c)
$(BUILD)/tests/unit-ctl_output: $(call objects,client/ctl/table.c)

.PHONY: install-ctl
install: install-ctl
install-ctl: $(BUILD)/bin/gpuarbctl
	install -D -t $(DESTDIR)$(PREFIX)/bin $<
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/gpuarb $(wildcard configs/*.jsonl)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/gpuarb/scenarios $(wildcard configs/scenarios/*)

# Import's readers, without its command line.
IMPORT_SOURCES := $(filter-out %/import.c %/summary.c,$(wildcard client/ctl/import/*.c))
IMPORT_TESTS := $(addprefix $(BUILD)/tests/unit-import_,csv json parts)
$(IMPORT_TESTS): $(call objects,$(IMPORT_SOURCES))
$(IMPORT_TESTS): TEST_LIBS += -lz

COMPLETION_DIR ?= $(PREFIX)/share/bash-completion/completions

.PHONY: install-completion
install: install-completion
install-completion:
	install -D -m 644 client/ctl/completion.bash $(DESTDIR)$(COMPLETION_DIR)/gpuarbctl
	ln -sf gpuarbctl $(DESTDIR)$(COMPLETION_DIR)/gpuarbd

# Scenario's configs and workloads, without its command line.
SCENARIO_PARTS := $(call objects,client/ctl/command.c $(wildcard client/ctl/scenario/workloads/*.c) \
	$(addprefix client/ctl/scenario/,config.c fields.c fit.c mask.c script.c workload.c))
$(BUILD)/tests/integration-scenario_workloads: $(SCENARIO_PARTS) $(call objects,$(addprefix \
	client/ctl/scenario/,bulletin.c hosted.c instance.c modules.c plugin.c rally.c stage.c))
$(BUILD)/tests/integration-scenario_workloads: TEST_LIBS += $(CLIENT_LIB)
$(BUILD)/tests/unit-scenario: $(SCENARIO_PARTS)
