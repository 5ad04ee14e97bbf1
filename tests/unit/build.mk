$(BUILD)/tests/unit-arbiter $(BUILD)/tests/unit-arbiter_textbook $(BUILD)/tests/unit-invariants: \
	$(call objects,tests/unit/arbiter/timeline.c)
$(BUILD)/tests/unit-arbiter_properties: $(call objects,tests/unit/arbiter/model.c)
$(addprefix $(BUILD)/tests/unit-arbiter_,preemption preempted_time slice_safety): \
	$(call objects,tests/unit/arbiter/programs.c)
$(addprefix $(BUILD)/tests/unit-arbiter_,terms own_context): $(call objects,tests/unit/arbiter/queues.c)

# The gate's objects are in no archive, so these tests name the ones that they need.
$(BUILD)/tests/unit-launch_bound: $(call objects,client/gate/launch_bound.c)
$(BUILD)/tests/unit-gap_meter: $(call objects,client/gate/gap_meter.c)
$(BUILD)/tests/unit-launch_predictor: $(call objects,client/gate/launch_predictor.c)

# A code object that is linked from two object files.
$(KERNELS)/joined.co: daemon/kernels/builtin.c daemon/kernels/host_memory.c $(FLAGS_FILE)
	@mkdir -p $(@D)
	$(call compile_amd,gfx90a) $(KERNEL_FLAGS) $(filter %.c,$^) -o $@
$(call objects,tests/unit/hip_image.c tests/unit/cuda_image.c): \
	$(addprefix $(KERNELS)/,builtin.gfx90a.co builtin.gfx1100.co builtin.gfx11-generic.co joined.co)
