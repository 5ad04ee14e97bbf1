# `make deb` builds the packages into build/deb, from a copy of the sources and with Debian's flags.
DEB := build/deb
DEB_SOURCES = $(shell find Makefile CHANGELOG.md README.md base client configs core daemon debian \
	docs examples kernel-module-shim proto tools -type f -not -path '*.egg-info/*')

.PHONY: deb
deb: $(DEB)/built
$(DEB)/built: $(DEB_SOURCES)
	$(RM) -r $(DEB)
	mkdir -p $(DEB)/source
	@cp --parents $^ $(DEB)/source
	@echo "Building the packages, which takes a few minutes. The log is $(DEB)/log."
	@cd $(DEB)/source && env -u MAKEFLAGS -u MAKELEVEL dpkg-buildpackage --build=binary --no-sign \
		>../log 2>&1 || { tail -n 30 ../log | cut -c -200 >&2; exit 1; }
	touch $@
