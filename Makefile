# Each folder's build.mk says what it builds. `make SANITIZE=asan` (or tsan) builds beside the
# plain build, in build/asan.
VERSION := 0.1.0
PREFIX ?= /usr/local
override PREFIX := $(abspath $(PREFIX:~/%=$(HOME)/%))
LIBDIR ?= $(PREFIX)/lib
CLANG ?= clang-19
# Optimising instrumented code takes longer than it saves the tests.
CFLAGS ?= $(if $(SANITIZE),-Og -g1,-O2 -g)

BUILD := build$(if $(SANITIZE),/$(SANITIZE))
GEN := build/gen

sanitize_asan := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
sanitize_tsan := -fsanitize=thread
sanitize_fuzz := $(sanitize_asan) -fsanitize=fuzzer-no-link
WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
	-Wformat=2 -Wvla -Wundef -Werror
# Rows of tables leave their last fields zero, which only clang objects to.
WARNINGS += $(if $(findstring clang,$(shell $(CC) --version)),-Wno-missing-field-initializers)
ALL_CPPFLAGS := -D_GNU_SOURCE -DGPUARB_VERSION='"$(VERSION)"' -I. -Iclient/include -isystem $(GEN) \
	$(CPPFLAGS)
ALL_CFLAGS := -std=c11 -pthread -fPIC -fno-semantic-interposition $(WARNINGS) \
	$(sanitize_$(SANITIZE)) $(CFLAGS)
LINK = $(CC) $(ALL_CFLAGS) $(LDFLAGS) -Wl,--as-needed -o $@ $(filter %.o %.a %.so,$^)
# Finds libgpuarb-client.so from $(BUILD)/bin, any sibling of it, or an installed copy.
RPATH := -Wl,-rpath,'$$ORIGIN/../lib' \
	-Wl,-rpath,'$$ORIGIN/$(shell realpath -ms --relative-to=$(PREFIX)/bin $(LIBDIR))'

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

# base/, core/ and proto/: each program takes the members that it uses.
COMMON := $(BUILD)/obj/libcommon.a
COMMON_LIBS := -lprotobuf-c -lcjson -lmsgpackc -lm
CLIENT_LIB := $(BUILD)/lib/libgpuarb-client.so
PROTO_HEADER := $(GEN)/proto/gpuarb.pb-c.h

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean install
all:

$(GEN)/%.pb-c.c $(GEN)/%.pb-c.h: %.proto
	@mkdir -p $(GEN)
	protoc-c --c_out=$(GEN) $<

$(BUILD)/obj/%.o: %.c | $(PROTO_HEADER)
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MD -MP -c $< -o $@

# base/timeslice.c is left out, since it would stand in for ioctl() in every program.
$(COMMON): $(call objects,$(filter-out base/timeslice.c,$(wildcard base/*.c core/*.c proto/*.c)) \
		$(PROTO_HEADER:.h=.c))
	$(RM) $@
	$(AR) rcs $@ $^

clean:
	$(RM) -r build

include $(sort $(wildcard */build.mk */*/build.mk))
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
