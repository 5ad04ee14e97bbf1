# The gate is loaded into other people's programs, whose glibc may be as old as 2.28. So it is built
# from separate objects, and the linker keeps only the code that is used and exports only the hooks.
GATE_STUB := $(BUILD)/lib/gpuarb/libgpuarb-gate.so
GATE := $(BUILD)/lib/gpuarb/libgpuarb-gate-main.so
STUB_SOURCES := $(wildcard client/gate/stub/*.c) $(addprefix client/gate/,imports.c loaded_object.c)
GATE_SOURCES := $(filter-out client/gate/stub/%,$(call sources,client/gate)) \
	$(wildcard client/common/*.c proto/lease_*.c) \
	$(addprefix base/,attribute.c cgroup.c dl.c last_thread.c nvml.c units.c) proto/ledger.c \
	proto/contract_text.c proto/packet.c base/timeslice.c \
	$(addprefix base/,clock.c cuda_abi.c debug.c hip_abi.c map.c memfd.c reason.c spin.c text.c) \
	base/thread.c core/pacing/costs.c core/cu_set.c core/pacing/pacer.c
GATE_OBJ := $(BUILD)/obj/gate

# A framework runs so much code between two launches that the gate's code has left the CPU's caches
# by the next launch, which makes every call expensive. These flags remove most of the calls. Set
# GATE_TUNING to nothing for a linker with no link-time optimiser.
GATE_TUNING ?= -flto=auto -fno-plt
GATE_CFLAGS := $(GATE_TUNING)

$(GATE_OBJ)/%.o: %.c client/gate/build.mk $(FLAGS_FILE) | $(PROTO_HEADER)
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(GATE_CFLAGS) -fvisibility=hidden -ffunction-sections \
		-fdata-sections -MD -MP -c $< -o $@

# The stub depends on tail calls. It runs before any sanitizer is ready, and in processes whose C
# library may be much older than the gate needs, or may be musl.
STUB_OBJECTS := $(STUB_SOURCES:%.c=$(GATE_OBJ)/%.o)
$(STUB_OBJECTS): GATE_CFLAGS := -O2 -foptimize-sibling-calls -fno-lto -fno-sanitize=all \
	-fno-builtin -fno-stack-protector -U_FORTIFY_SOURCE

$(GATE_STUB): $(STUB_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(@F) -Wl,--gc-sections -Wl,-Bsymbolic \
		-Wl,-z,defs -Wl,-z,now -o $@ $^

# Before glibc 2.34 these functions were in libdl and libpthread, not in libc. The gate is linked
# against stubs with those names, which every glibc still ships, so that it requires no particular
# symbol version.
old_libdl.so.2 := dladdr dladdr1 dlclose dlerror
old_libpthread.so.0 := pthread_create pthread_detach pthread_join pthread_once pthread_sigmask \
	pthread_attr_init pthread_attr_destroy pthread_attr_getstacksize pthread_attr_setstacksize \
	pthread_mutex_trylock pthread_setcancelstate _pthread_cleanup_push _pthread_cleanup_pop
$(GATE_OBJ)/old/%: client/gate/build.mk $(FLAGS_FILE)
	@mkdir -p $(@D)
	printf 'void %s(void) {}\n' $(old_$*) | $(CC) -x c -w -shared -nostdlib -Wl,-soname,$* -o $@ -

$(GATE): $(GATE_SOURCES:%.c=$(GATE_OBJ)/%.o) $(GATE_STUB) \
		$(addprefix $(GATE_OBJ)/old/,libdl.so.2 libpthread.so.0)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(GATE_TUNING) $(LDFLAGS) -shared -ffunction-sections -fdata-sections \
		-Wl,--gc-sections -Wl,-Bsymbolic \
		-Wl,-z,defs -Wl,-z,now -Wl,-rpath,'$$ORIGIN' -o $@ $^

all: $(GATE)

.PHONY: install-gate
install: install-gate
install-gate: $(GATE_STUB) $(GATE)
	install -D -m 644 -t $(DESTDIR)$(LIBDIR)/gpuarb $^
