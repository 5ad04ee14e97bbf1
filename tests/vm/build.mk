# `make check-vm` boots Debian's kernel in QEMU twice: to test the kernel module with the daemon,
# and the packages under systemd. With DKMS=1 the second also builds the module as its package does.
VM := build/vm
KERNEL_RELEASE := $(shell dpkg-query -W -f '$${Depends}' linux-headers-amd64 2>/dev/null | \
	sed 's/^linux-headers-\([^ ,]*\).*/\1/')
VM_KERNEL := $(VM)/$(KERNEL_RELEASE)/vmlinuz
VM_MODULE := $(VM)/$(KERNEL_RELEASE)/shim/gpuarb_shim.ko
VM_DRIVERS := $(VM)/$(KERNEL_RELEASE)/drivers/drivers.ko
VM_ROOT := $(VM)/root$(if $(DKMS),-dkms).tar

$(VM_KERNEL):
	tests/vm/fetch-kernel $(KERNEL_RELEASE) $@

$(VM_ROOT): tests/vm/make-root tests/vm/build.mk
	$< $@ libcjson1 libmsgpackc2 libncursesw6 libprotobuf-c1 libuv1 procps sudo \
		$(if $(DKMS),dkms linux-headers-$(KERNEL_RELEASE))

# Kbuild writes beside the source, so it builds a copy. `env -i` keeps our make variables from it.
$(VM_MODULE): $(SHIM_SOURCES)
$(VM_DRIVERS): tests/vm/drivers/drivers.c tests/vm/drivers/Kbuild
$(VM_MODULE) $(VM_DRIVERS):
	install -D -m 644 -t $(@D) $^
	env -i PATH=/usr/bin:/bin make -s -C /usr/src/linux-headers-$(KERNEL_RELEASE) \
		M=$(abspath $(@D)) W=1 KCFLAGS=-Werror CONFIG_DEBUG_INFO_BTF_MODULES= modules

$(BUILD)/tests/vm-module: $(call objects,$(wildcard tests/vm/*.c)) $(HARNESS) $(CLIENT_LIB) $(COMMON)
	@mkdir -p $(@D)
	$(LINK) $(COMMON) $(RPATH) $(COMMON_LIBS) $(call libs,cmocka)

# Each guest is a tree of files, and a program for tools/run-tests that boots it.
define write_guest
printf '#!/bin/sh\nexec tests/vm/boot $(VM_KERNEL) $@.tree $(1)\n' >$@
chmod +x $@
endef

$(VM)/module: $(BUILD)/tests/vm-module $(BUILD)/bin/gpuarbd $(BUILD)/bin/gpuarbctl \
		$(BUILD)/kernels/testing.so $(VM_MODULE) $(VM_KERNEL)
	$(RM) -r $@.tree
	install -D -t $@.tree/tests $<
	install -D -t $@.tree/bin $(filter $(BUILD)/bin/%,$^)
	install -D -t $@.tree/kernels $(BUILD)/kernels/testing.so
	ldd $(filter $(BUILD)/%,$(filter-out $(VM)/%,$^)) | sed -n 's|^\t[^/]*\(/.*\) (.*|\1|p' | \
		xargs -d '\n' -n 1 install -D -t $@.tree/lib
	cp $(VM_MODULE) $@.tree
	ln -s tests/vm-module $@.tree/run
	$(call write_guest)

VM_GATED := $(addprefix $(BUILD)/tests/gate/,program libcuda.so.1 libnvidiactl.so.1 holder \
	loading_program sanitized_program)

$(BUILD)/tests/gate/holder: $(call objects,tests/vm/holder/holder.c) $(CLIENT_LIB)
	@mkdir -p $(@D)
	$(LINK)

VM_WHEEL := $(BUILD)/tests/wheel/libamdhip64.so
$(call objects,tests/vm/wheel/hip.c): private ALL_CFLAGS += -Wno-unused-parameter
build/lint/tests/vm/wheel/%.ok: TIDY_FLAGS += -Wno-unused-parameter
$(VM_WHEEL): $(call objects,tests/vm/wheel/hip.c)
	@mkdir -p $(@D)
	$(LINK) -shared

$(VM)/service: deb tests/vm/guest/service $(VM_MODULE) $(VM_DRIVERS) $(VM_KERNEL) $(VM_ROOT) \
		$(VM_GATED) $(VM_WHEEL)
	$(RM) -r $@.tree
	install -D tests/vm/guest/service $@.tree/run
	install -D -t $@.tree/gate $(VM_GATED)
	ldd $(filter %/sanitized_program,$^) | sed -n 's|.* \(/.*libasan[^ ]*\) .*|\1|p' | \
		xargs -r install -t $@.tree/gate
	cp build/deb/*.deb $(VM_MODULE) $(VM_DRIVERS) $(VM_WHEEL) $@.tree
	cp -r tests/hip/chips/partitions $@.tree
	cp tests/manual/follow $@.tree
	python3 -B -m tests.manual.pages systemd $@.tree/guides
	$(call write_guest,$(VM_ROOT))

.PHONY: check-vm
ifneq ($(KERNEL_RELEASE),)
check-vm: $(VM)/module $(VM)/service
	@TEST_TIMEOUT=$(if $(DKMS),2400,900) tools/run-tests $^
else
check-vm:
	@echo "make check-vm needs Debian on x86-64, with the packages that ./dev test installs" >&2
	@false
endif
