# Each man page is a template, PAGE.in, around a body that is generated from --help, the manual or
# the public header, so that the page cannot fall behind them.
MANDIR ?= $(PREFIX)/share/man
DOCDIR ?= $(PREFIX)/share/doc/gpuarb
MAN := $(BUILD)/man
MAN_DATE := $(shell date -u +%F -d "$$(sed -n 's/^ -- .*>  //p;T;q' debian/changelog)")
MAN_PAGES := gpuarb-client.3 gpuarbd.json.5

# A cross build cannot run its programs. It gets their pages only if HELP_FROM names a native build.
HELP_FROM ?= $(if $(filter $(shell uname -m)-%,$(shell $(CC) -dumpmachine)),$(BUILD))
MAN_PAGES += $(if $(HELP_FROM),gpuarbctl.1 gpuarbd.8 gpuarb-device-plugin.8)

$(MAN)/gpuarbd.8.body: $(HELP_FROM)/bin/gpuarbd
$(MAN)/gpuarbctl.1.body: $(HELP_FROM)/bin/gpuarbctl
$(MAN)/gpuarb-device-plugin.8.body: $(HELP_FROM)/bin/gpuarb-device-plugin
$(addprefix $(MAN)/,gpuarbd.8.body gpuarbctl.1.body gpuarb-device-plugin.8.body): docs/man/from-help
	@mkdir -p $(@D)
	LD_LIBRARY_PATH=$(HELP_FROM)/lib$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH} $^ >$@

$(MAN)/gpuarbd.json.5.body: docs/reference/configuration.md
$(MAN)/gpuarb-client.3.body: docs/reference/client-api.md client/include/gpuarb.h
$(MAN)/gpuarbd.json.5.body $(MAN)/gpuarb-client.3.body: docs/man/from-markdown
	@mkdir -p $(@D)
	$^ >$@

# Only `make install` requires help2man and lowdown. If they are present, `make` builds the pages
# too, so that a later `sudo make install` leaves no files of root's in the build folder.
ifneq ($(and $(shell command -v help2man),$(shell command -v lowdown)),)
all: $(if $(SANITIZE),,$(MAN_PAGES:%=$(MAN)/%.body))
endif

man_folder = $(DESTDIR)$(MANDIR)/man$(subst .,,$(suffix $(1)))

define install_man_page
sed -e 's|@VERSION@|$(VERSION)|; s|@DATE@|$(MAN_DATE)|; s|@PREFIX@|$(PREFIX)|; s|@DOCDIR@|$(DOCDIR)|' \
	-e '/^@GENERATED@$$/{r $(MAN)/$(1).body' -e 'd}' docs/man/$(1).in | \
	install -D -m 644 /dev/stdin $(call man_folder,$(1))/$(1)

endef

.PHONY: install-docs
install: install-docs
install-docs: $(MAN_PAGES:%=$(MAN)/%.body)
	$(foreach page,$(MAN_PAGES),$(call install_man_page,$(page)))
	for call in $$(grep -o 'gpuarb_[a-z_]*' client/lib/exports.map); do \
		ln -sf gpuarb-client.3 $(call man_folder,.3)/$$call.3 || exit; done
	install -D -m 644 -t $(DESTDIR)$(DOCDIR) README.md CHANGELOG.md
	for page in $(wildcard docs/*.md docs/*.png docs/*/*.md); do \
		install -D -m 644 $$page $(DESTDIR)$(DOCDIR)/$$page || exit; done
	install -D -m 644 -t $(DESTDIR)$(DOCDIR)/examples $(wildcard examples/*.c examples/*.py)
