# Each folder's build.mk says what it builds. `make SANITIZE=asan` (or tsan) builds beside the
# plain build, in build/asan.

# The version is that of the newest entry in debian/changelog. pip and Helm read the checkout
# without make, so the Python package and the chart repeat it, and a test compares them.
VERSION := $(shell sed -n '1s/^gpuarb .\([0-9.]*\).*/\1/p' debian/changelog)
PREFIX ?= /usr/local
override PREFIX := $(abspath $(PREFIX:~/%=$(HOME)/%))
LIBDIR ?= $(PREFIX)/lib
# clang compiles the GPU kernels. Before release 19 it lacks the clock of AMD's GPUs.
OLDEST_CLANG := 19
clang_if_suitable = $(shell test "$$($(1) -dumpversion 2>/dev/null | cut -d. -f1)" \
	-ge $(OLDEST_CLANG) 2>/dev/null && echo '$(1)')
ifndef CLANG
CLANG := $(firstword $(foreach name,clang-19 clang-20 clang-21 clang-22 clang,\
	$(call clang_if_suitable,$(name))) clang-$(OLDEST_CLANG))
endif
PKG_CONFIG ?= pkg-config
WERROR ?= -Werror
# Sanitizer builds are barely optimised, because the longer compile would outweigh the faster tests.
CFLAGS ?= $(if $(SANITIZE),-Og -g1,-O2 -g)

BUILD := build$(if $(SANITIZE),/$(SANITIZE))
GEN := build/gen

# The libraries, by their pkg-config names. Their headers count as system headers, so that our
# warnings do not apply to them. msgpack-c was named msgpack before its release 6.
MSGPACK := $(shell $(PKG_CONFIG) --exists msgpack && echo msgpack || echo msgpack-c)
LIBRARIES := libcjson libprotobuf-c libsystemd libuv $(MSGPACK) ncursesw zlib
LIBRARY_CPPFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --silence-errors --cflags \
	$(LIBRARIES)))
# Every program is linked against the whole list, and --as-needed drops what it does not use.
COMMON_LIBS := $(shell $(PKG_CONFIG) --silence-errors --libs $(LIBRARIES)) -lm

# $(call libs,NAME) gives one library's linker flags, or stops make if the library is missing. Use
# it only in recipes, so that targets such as `clean` work without the libraries.
libs = $(or $(shell $(PKG_CONFIG) --libs $(1)),$(error $(PKG_CONFIG) cannot find the library $(1). \
	Install its development package; docs/guides/installing.md lists the packages))

# Stops make unless CLANG and its linker can build the kernels. Like libs, it is for recipes only.
check_clang = $(if $(call clang_if_suitable,$(CLANG)),,$(error $(CLANG) is missing or too old: the \
	GPU kernels need clang $(OLDEST_CLANG) or later. $(HOW_TO_GET_CLANG))) \
	$(if $(shell command -v "$$($(CLANG) -print-prog-name=ld.lld)"),,$(error $(CLANG) cannot find \
	its linker, lld. $(HOW_TO_GET_CLANG)))
HOW_TO_GET_CLANG := Install clang-19 and lld-19. Debian 12 and 13 and Ubuntu 24.04 have them; for \
	Ubuntu 22.04, add LLVM's apt repository. Or give the path of another with CLANG=

sanitize_asan := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
sanitize_tsan := -fsanitize=thread
sanitize_fuzz := $(sanitize_asan) -fsanitize=fuzzer-no-link
WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
	-Wformat=2 -Wvla -Wundef $(WERROR)
CC_VERSION := $(shell $(CC) --version | head -n 1)
# Rows of tables leave their last fields zero, which only clang objects to.
WARNINGS += $(if $(findstring clang,$(CC_VERSION)),-Wno-missing-field-initializers)
ALL_CPPFLAGS := -D_GNU_SOURCE -DGPUARB_VERSION='"$(VERSION)"' -I. -Iclient/include -isystem $(GEN) \
	$(LIBRARY_CPPFLAGS) $(if $(SANITIZE),-DCHECK_INVARIANTS=1) $(CPPFLAGS)
ALL_CFLAGS := -std=c11 -pthread -fPIC -fno-semantic-interposition $(WARNINGS) \
	$(sanitize_$(SANITIZE)) $(CFLAGS)
LINK = $(CC) $(ALL_CFLAGS) $(LDFLAGS) -Wl,--as-needed -o $@ $(filter %.o %.a %.so,$^)
# Finds libgpuarb-client.so from $(BUILD)/bin, any sibling of it, or an installed copy.
RPATH := -Wl,-rpath,'$$ORIGIN/../lib' \
	-Wl,-rpath,'$$ORIGIN/$(shell realpath -ms --relative-to=$(PREFIX)/bin $(LIBDIR))'

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

# $(call sources,FOLDERS) lists the C files in those folders, at any depth.
sources = $(sort $(shell find $(1) -name '*.c'))

# Programs and tests link these archives, and so take only the objects that they use.
COMMON := $(BUILD)/obj/libcommon.a
DAEMON_ARCHIVE := $(BUILD)/obj/libdaemon.a
CTL_ARCHIVE := $(BUILD)/obj/libctl.a
CLIENT_LIB := $(BUILD)/lib/libgpuarb-client.so
PROTO_HEADER := $(GEN)/proto/gpuarb.pb-c.h
# Records the compilers and flags of the last build. Everything that is compiled depends on it.
FLAGS_FILE := $(BUILD)/flags

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean install uninstall
all:

$(GEN)/%.pb-c.c $(GEN)/%.pb-c.h: %.proto
	@mkdir -p $(GEN)
	protoc --c_out=$(GEN) $<

$(BUILD)/obj/%.o: %.c $(FLAGS_FILE) | $(PROTO_HEADER)
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MD -MP -c $< -o $@

# base/timeslice.c is left out, because it defines ioctl() and would replace libc's in every program.
$(COMMON): $(call objects,$(PROTO_HEADER:.h=.c) $(filter-out base/timeslice.c,\
	$(call sources,base core proto client/common client/status client/lab/trace)))

# ar's `q` appends, which keeps objects that have the same name in different folders.
$(COMMON) $(DAEMON_ARCHIVE) $(CTL_ARCHIVE):
	$(RM) $@
	$(AR) qcs $@ $^

clean:
	$(RM) -r build

# A staged installation lists the files, so that no second list has to be kept. Of the folders that
# become empty, only gpuarb's own are removed.
uninstall:
	stage=$$(mktemp -d) && trap 'rm -r "$$stage"' EXIT && $(MAKE) install DESTDIR=$$stage && \
	cd $$stage && find . ! -type d -printf '$(abspath $(DESTDIR))/%P\0' | xargs -0 $(RM) && \
	for folder in $$(find . -depth -type d \( -name gpuarb -o -path '*/gpuarb/*' \)); do \
		folder=$(abspath $(DESTDIR))/$$folder; \
		[ ! -d $$folder ] || rmdir --ignore-fail-on-non-empty $$folder; done

include $(sort $(wildcard */build.mk */*/build.mk))

# This comes after the includes, which add flags. When the flags differ from the recorded ones, the
# file is marked phony, so that make rewrites it and then rebuilds whatever depends on it.
FLAGS := $(strip $(CC) $(CC_VERSION) $(CLANG) $(shell $(CLANG) -dumpversion 2>/dev/null) \
	$(ALL_CPPFLAGS) $(ALL_CFLAGS) $(GATE_TUNING) $(LDFLAGS) $(RPATH) $(COMMON_LIBS))
ifneq ($(FLAGS),$(shell cat $(FLAGS_FILE) 2>/dev/null))
.PHONY: $(FLAGS_FILE)
endif
# The first line of the recipe names a missing library or tool before a compiler trips over it.
$(FLAGS_FILE):
	@: $(foreach library,$(LIBRARIES),$(call libs,$(library))) $(check_clang)
	@mkdir -p $(@D)
	@printf '%s\n' '$(subst ','\'',$(FLAGS))' >$@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
