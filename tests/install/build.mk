# `make check-install` tests an installed copy and the Debian packages. `make check-cross` tests an
# aarch64 build. `make check-clang` builds with clang.
.PHONY: check-install check-cross check-clang
check-install: all deb wheel
	@$(RUN_PYTHON_TESTS) tests/install/installed.py tests/install/python_package.py

# The folder's name has a checksum, so that a new library or a new layout is fetched afresh.
ARM64_ROOT := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpuarb/arm64-$(shell \
	grep -e '-dev,$$' debian/control | cat - tests/install/fetch-arm64 | cksum | cut -d ' ' -f 1)
ARM64_LIBRARIES := $(ARM64_ROOT)/usr/lib/aarch64-linux-gnu

$(ARM64_ROOT)/fetched:
	tests/install/fetch-arm64 $(@D)

check-cross: all $(ARM64_ROOT)/fetched
	PKG_CONFIG_SYSROOT_DIR=$(ARM64_ROOT) PKG_CONFIG_LIBDIR=$(ARM64_LIBRARIES)/pkgconfig \
		$(MAKE) all BUILD=build/aarch64 CFLAGS=-O1 CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar \
		LDFLAGS='-L$(ARM64_LIBRARIES) -Wl,-rpath-link,$(ARM64_LIBRARIES)'
	@ARM64_LIBRARIES=$(ARM64_LIBRARIES) $(RUN_PYTHON_TESTS) tests/install/cross.py

check-clang: all
	$(MAKE) all BUILD=build/clang CFLAGS=-O0 CC=$(CLANG)
