# The man pages take their substance from --help, the manual and the header, so they cannot drift.
MANDIR ?= $(PREFIX)/share/man
DOCDIR ?= $(PREFIX)/share/doc/gpuarb
MAN := $(BUILD)/man
MAN_DATE := $(shell date -u +%F -d "$$(sed -n 's/^ -- .*>  //p;T;q' debian/changelog)")
MAN_PAGES := gpuarb-client.3 gpuarbd.json.5

# A cross build cannot run its programs. It has their pages only if this names a native build.
HELP_FROM ?= $(if $(filter $(shell uname -m)-%,$(shell $(CC) -dumpmachine)),$(BUILD))
MAN_PAGES += $(if $(HELP_FROM),gpuarbctl.1 gpuarbd.8)

CTL_HELP = LD_LIBRARY_PATH=$(HELP_FROM)/lib$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH} $< --help
to_roff = awk -f docs/man/roff.awk -f docs/man/$(1).awk

$(MAN_PAGES:%=$(MAN)/%.body): $(wildcard docs/man/*.awk) | $(MAN)
$(MAN):
	mkdir -p $@

$(MAN)/gpuarbd.8.body: $(HELP_FROM)/bin/gpuarbd
	$< --help >$(@:.body=.help)
	$(call to_roff,help) $(@:.body=.help) >$@

$(MAN)/gpuarbctl.1.body: $(HELP_FROM)/bin/gpuarbctl
	$(CTL_HELP) >$(@:.body=.help)
	for command in $$(sed -n '/^Commands:/,/^$$/s/^  \([a-z]*\).*/\1/p' $(@:.body=.help)); do \
		$(CTL_HELP) $$command || exit; done >>$(@:.body=.help)
	$(call to_roff,help) $(@:.body=.help) >$@

$(MAN)/gpuarbd.json.5.body: docs/configuration.md
	$(call to_roff,markdown) $< >$@

$(MAN)/gpuarb-client.3.body: docs/client-api.md client/include/gpuarb.h
	$(call to_roff,markdown) $< >$@
	echo .SH DECLARATIONS >>$@
	$(call to_roff,header) client/include/gpuarb.h >>$@

# Now, so that `sudo make install` leaves nothing of root's in the build.
all: $(if $(SANITIZE),,$(MAN_PAGES:%=$(MAN)/%.body))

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
	install -D -m 644 -t $(DESTDIR)$(DOCDIR) README.md
	install -D -m 644 -t $(DESTDIR)$(DOCDIR)/docs $(wildcard docs/*.md docs/*.png)
	install -D -m 644 -t $(DESTDIR)$(DOCDIR)/examples $(wildcard examples/*.c examples/*.py)
