# The module is optional, and DKMS builds it: `make install-shim` installs its source.
SHIM_SOURCES := $(wildcard kernel-module-shim/*.[ch]) kernel-module-shim/Kbuild
SHIM_SOURCE_DIR ?= /usr/src/gpuarb-shim-$(VERSION)
UDEV_RULES_DIR ?= $(PREFIX)/lib/udev/rules.d

.PHONY: install-shim
install-shim:
	install -D -m 644 -t $(DESTDIR)$(SHIM_SOURCE_DIR) $(SHIM_SOURCES) kernel-module-shim/dkms.conf
	sed -i 's/@VERSION@/$(VERSION)/' $(DESTDIR)$(SHIM_SOURCE_DIR)/dkms.conf
	install -D -m 644 -t $(DESTDIR)$(UDEV_RULES_DIR) kernel-module-shim/70-gpuarb-shim.rules
