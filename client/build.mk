$(CTL_ARCHIVE): $(call objects,$(filter-out client/lab/trace/%,$(call sources,client/ctl client/lab)))

$(BUILD)/bin/gpuarbctl: $(call objects,client/gpuarbctl.c) $(CTL_ARCHIVE) $(COMMON) $(CLIENT_LIB)
	@mkdir -p $(@D)
	$(LINK) $(RPATH) $(COMMON_LIBS)

all: $(BUILD)/bin/gpuarbctl

$(call objects,client/lab/report/page.c): $(wildcard client/lab/report/page/*)

.PHONY: install-ctl
install: install-ctl
install-ctl: $(BUILD)/bin/gpuarbctl
	install -D -t $(DESTDIR)$(PREFIX)/bin $<
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/gpuarb $(wildcard configs/*.jsonl)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/gpuarb/scenarios $(wildcard configs/scenarios/*)

COMPLETION_DIR ?= $(PREFIX)/share/bash-completion/completions

.PHONY: install-completion
install: install-completion
install-completion:
	install -D -m 644 client/ctl/completion.bash $(DESTDIR)$(COMPLETION_DIR)/gpuarbctl
	ln -sf gpuarbctl $(DESTDIR)$(COMPLETION_DIR)/gpuarbd
