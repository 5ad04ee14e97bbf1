# systemd looks under /usr, /usr/local and, for user units, ~/.local/share.
SYSTEM_UNIT_DIR ?= $(PREFIX)/lib/systemd/system
USER_UNIT_DIR ?= $(PREFIX)/$(if $(filter %/.local,$(PREFIX)),share,lib)/systemd/user
SYSUSERS_DIR ?= $(PREFIX)/lib/sysusers.d

define install_units
install -D -m 644 -t $(DESTDIR)$(2) configs/systemd/$(1)/*
sed -i 's|=/usr/bin/|=$(PREFIX)/bin/|' $(DESTDIR)$(2)/gpuarb*.service
endef

.PHONY: install-service
install: install-service
install-service:
	$(call install_units,system,$(SYSTEM_UNIT_DIR))
	$(call install_units,user,$(USER_UNIT_DIR))
	install -D -m 644 configs/systemd/gpuarb.sysusers $(DESTDIR)$(SYSUSERS_DIR)/gpuarb.conf
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/gpuarb configs/gpuarbd.json
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/gpuarb/monitoring configs/monitoring/*

# Containers get this list as their /etc/ld.so.preload.
PRELOAD_LIST := $(BUILD)/lib/gpuarb/ld.so.preload
$(PRELOAD_LIST): configs/ld.so.preload
	install -D -m 644 $< $@

all: $(PRELOAD_LIST)

.PHONY: install-preload-list
install: install-preload-list
install-preload-list: $(PRELOAD_LIST)
	install -D -m 644 -t $(DESTDIR)$(LIBDIR)/gpuarb $<
