BACKEND_OBJECTS := $(call objects,$(wildcard daemon/backend/*.c daemon/backend/*/*.c \
	daemon/kernels/embed*.c) base/timeslice.c)
DAEMON_OBJECTS := $(call objects,$(filter-out daemon/backend/% daemon/kernels/%,\
	$(call sources,daemon)))

$(DAEMON_ARCHIVE): $(filter-out %/daemon/main.o,$(DAEMON_OBJECTS)) \
	$(filter-out %/base/timeslice.o,$(BACKEND_OBJECTS))

$(BUILD)/bin/gpuarbd: $(DAEMON_OBJECTS) $(BACKEND_OBJECTS) $(COMMON)
	@mkdir -p $(@D)
	$(LINK) -Wl,--export-dynamic-symbol=ioctl $(COMMON_LIBS)

all: $(BUILD)/bin/gpuarbd

.PHONY: install-daemon
install: install-daemon
install-daemon: $(BUILD)/bin/gpuarbd
	install -D $< $(DESTDIR)$(PREFIX)/bin/gpuarbd
