BACKEND_OBJECTS := $(call objects,$(wildcard daemon/backend/*.c daemon/backend/*/*.c \
	daemon/kernels/embed*.c) base/timeslice.c)
DAEMON_OBJECTS := $(call objects,$(wildcard daemon/*.c daemon/server/*.c daemon/worker/*.c))
DAEMON_LIBS := $(COMMON_LIBS) -luv -lsystemd

$(BUILD)/bin/gpuarbd: $(DAEMON_OBJECTS) $(BACKEND_OBJECTS) $(COMMON)
	@mkdir -p $(@D)
	$(LINK) -Wl,--export-dynamic-symbol=ioctl $(DAEMON_LIBS)

$(BUILD)/tests/unit-truce: $(call objects,daemon/worker/truce.c)

all: $(BUILD)/bin/gpuarbd

.PHONY: install-daemon
install: install-daemon
install-daemon: $(BUILD)/bin/gpuarbd
	install -D $< $(DESTDIR)$(PREFIX)/bin/gpuarbd
