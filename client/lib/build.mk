CLIENT_SONAME := libgpuarb-client.so.0
CLIENT_REAL_NAME := libgpuarb-client.so.$(VERSION)

# The library is never unloaded, because its thread may still be running.
$(BUILD)/lib/$(CLIENT_REAL_NAME): $(call objects,$(wildcard client/lib/*.c)) $(COMMON) \
		client/lib/exports.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(CLIENT_SONAME) -Wl,--version-script,client/lib/exports.map \
		-Wl,-z,defs -Wl,-z,now -Wl,-z,nodelete $(call libs,libprotobuf-c) -Wl,--as-needed -lm

$(CLIENT_LIB): $(BUILD)/lib/$(CLIENT_REAL_NAME)
	ln -sf $(CLIENT_REAL_NAME) $(@D)/$(CLIENT_SONAME)
	ln -sf $(CLIENT_SONAME) $@

all: $(CLIENT_LIB)

.PHONY: install-client
install: install-client
install-client: $(CLIENT_LIB)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include $(wildcard client/include/*.h)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/gpuarb proto/gpuarb.proto
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $(BUILD)/lib/$(CLIENT_REAL_NAME)
	ln -sf $(CLIENT_REAL_NAME) $(DESTDIR)$(LIBDIR)/$(CLIENT_SONAME)
	ln -sf $(CLIENT_SONAME) $(DESTDIR)$(LIBDIR)/$(notdir $(CLIENT_LIB))
	install -d $(DESTDIR)$(LIBDIR)/pkgconfig
	sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@VERSION@|$(VERSION)|' \
		client/lib/gpuarb-client.pc.in > $(DESTDIR)$(LIBDIR)/pkgconfig/gpuarb-client.pc
