# The package that `find_package(gpuarb)` loads.
CMAKE_FOLDER = $(DESTDIR)$(LIBDIR)/cmake/gpuarb

.PHONY: install-cmake
install: install-cmake
install-cmake:
	install -D -m 644 -t $(CMAKE_FOLDER) client/cmake/gpuarbModules.cmake
	for name in gpuarbConfig gpuarbConfigVersion; do \
		sed -e 's|@VERSION@|$(VERSION)|; s|@AMD_TARGETS@|$(NAMED_AMD_TARGETS)|' \
			-e 's|@SONAME@|$(CLIENT_SONAME)|; s|@REAL_NAME@|$(CLIENT_REAL_NAME)|' \
			-e "s|@HEADERS_FROM_LIBDIR@|$$(realpath -ms --relative-to=$(LIBDIR) $(PREFIX)/include)|" \
			client/cmake/$$name.cmake.in | install -m 644 /dev/stdin $(CMAKE_FOLDER)/$$name.cmake || exit; \
	done
