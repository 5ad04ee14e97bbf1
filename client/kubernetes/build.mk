# The device plugin. Nothing else links nghttp2.
DEVICE_PLUGIN := $(BUILD)/bin/gpuarb-device-plugin
KUBELET_PROTO := $(GEN)/client/kubernetes/kubelet.pb-c
DEVICE_PLUGIN_SOURCES := $(wildcard client/kubernetes/*.c)
DEVICE_PLUGIN_OBJECTS := $(call objects,$(DEVICE_PLUGIN_SOURCES) $(KUBELET_PROTO).c)

$(DEVICE_PLUGIN_OBJECTS) $(DEVICE_PLUGIN_SOURCES:%=build/lint/%.ok): | $(KUBELET_PROTO).h
$(DEVICE_PLUGIN_OBJECTS): private ALL_CPPFLAGS += $(shell $(PKG_CONFIG) --cflags libnghttp2)

$(DEVICE_PLUGIN): $(DEVICE_PLUGIN_OBJECTS) $(COMMON)
	@mkdir -p $(@D)
	$(LINK) $(COMMON_LIBS) $(call libs,libnghttp2)

all: $(DEVICE_PLUGIN)

DEVICE_PLUGIN_TESTS := tests/unit/allocation.c tests/unit/slots.c
$(call objects,$(DEVICE_PLUGIN_TESTS)) $(DEVICE_PLUGIN_TESTS:%=build/lint/%.ok): | $(KUBELET_PROTO).h
$(BUILD)/tests/unit-allocation $(BUILD)/tests/unit-slots: \
	$(filter %/allocation.o %/message.o %.pb-c.o,$(DEVICE_PLUGIN_OBJECTS))
$(BUILD)/tests/unit-slots: $(filter %/resource.o,$(DEVICE_PLUGIN_OBJECTS))

TMPFILES_DIR ?= $(PREFIX)/lib/tmpfiles.d

.PHONY: install-kubernetes
install: install-kubernetes
install-kubernetes: $(DEVICE_PLUGIN)
	install -D -t $(DESTDIR)$(PREFIX)/bin $<
	sed 's|=/usr/bin/|=$(PREFIX)/bin/|; s|@LIBDIR@|$(LIBDIR)|' \
		configs/kubernetes/gpuarb-device-plugin.service | \
		install -D -m 644 /dev/stdin $(DESTDIR)$(SYSTEM_UNIT_DIR)/gpuarb-device-plugin.service
	install -D -m 644 configs/kubernetes/tmpfiles.conf \
		$(DESTDIR)$(TMPFILES_DIR)/gpuarb-kubernetes.conf
	cd configs/kubernetes && find chart -type f -exec \
		install -D -m 644 {} $(abspath $(DESTDIR)$(PREFIX))/share/gpuarb-kubernetes/{} \;
