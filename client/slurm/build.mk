# The SPANK plugin is built wherever Slurm's headers are. It loads only into that release of Slurm.
# Its calls into Slurm stay undefined, because each of Slurm's programs has its own copy of them.
SLURM_INCLUDE ?= /usr/include
SPANK_PLUGIN := $(BUILD)/lib/gpuarb/spank_gpuarb.so

$(call objects,$(wildcard client/slurm/*.c)): private ALL_CPPFLAGS += -idirafter $(SLURM_INCLUDE)

$(SPANK_PLUGIN): $(call objects,$(wildcard client/slurm/*.c)) $(COMMON) client/slurm/exports.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,--version-script,client/slurm/exports.map -Wl,--gc-sections $(COMMON_LIBS)

.PHONY: install-slurm
install-slurm: $(SPANK_PLUGIN)
	install -D -m 644 -t $(DESTDIR)$(LIBDIR)/gpuarb $<

ifneq ($(wildcard $(SLURM_INCLUDE)/slurm/spank.h),)
all: $(SPANK_PLUGIN)
install: install-slurm
endif

$(BUILD)/tests/unit-gres: $(call objects,client/slurm/gres.c)
