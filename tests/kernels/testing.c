/* The module of GPU kernels that tests load, as a client would load its own. */
#include <gpuarb_kernel.h>

#include "tests/kernels/testing.h"

static void store_dim3(uint32_t to[3], struct gpuarb_dim3 from)
{
    to[0] = from.x;
    to[1] = from.y;
    to[2] = from.z;
}

/* Fills out[global index]. */
GPUARB_KERNEL(record_indices, (struct indices *, out))
{
    struct indices *mine = &out[gpuarb_global_index()];

    store_dim3(mine->thread, gpuarb_thread_index());
    store_dim3(mine->block, gpuarb_block_index());
    store_dim3(mine->block_size, gpuarb_block_size());
    store_dim3(mine->grid_size, gpuarb_grid_size());
}

/*
 * This kernel is sliceable. Except for slice_blocks, slices fill out[] as one whole launch would.
 */
GPUARB_KERNEL(record_places, (struct place *, out), (uint32_t, first_block))
{
    uint64_t block = (uint64_t)first_block + gpuarb_block_index().x;
    uint64_t thread = gpuarb_linear_thread();
    struct place *mine = &out[block * gpuarb_volume(gpuarb_block_size()) + thread];

    mine->block = (uint32_t)block;
    mine->thread = (uint32_t)thread;
    mine->slice_blocks = gpuarb_grid_size().x;
    gpuarb_atomic_add(&mine->visits, 1);
}

/* Block b reverses data[b * words ...] in place, through 4 * words bytes of shared memory. */
GPUARB_KERNEL(reverse_shared, (uint32_t *, data), (uint32_t, words))
{
    uint32_t *shared = gpuarb_shared(), *mine = data + gpuarb_linear_block() * words;

    for (uint64_t i = gpuarb_linear_thread(); i < words; i += gpuarb_volume(gpuarb_block_size())) {
        if (gpuarb_pass() == 0)
            shared[i] = mine[i];
        else
            mine[i] = shared[words - 1 - i];
    }
    if (gpuarb_pass() == 0)
        gpuarb_another_pass();
}

/* Writes its scalar arguments, then the struct's members, to out[] as MIXED_RESULTS doubles. */
GPUARB_KERNEL(mixed, (uint8_t, u8), (double *, out), (int16_t, i16), (double, f64), (float, f32),
              (struct mixed_struct, by_value), (uint64_t, u64), (int8_t, i8))
{
    out[0] = u8;
    out[1] = i16;
    out[2] = f64;
    out[3] = f32;
    out[4] = (double)u64;
    out[5] = i8;
    out[6] = by_value.tag;
    out[7] = (double)by_value.wide;
    out[8] = by_value.real;
    out[9] = by_value.negative;
}

/*
 * Each block increments `begun`, then spins until the host sets `released` or limit_ns has passed.
 */
GPUARB_KERNEL(blocker, (struct blocker *, state), (uint64_t, limit_ns))
{
    volatile struct blocker *live = state;
    uint64_t start;

    if (gpuarb_linear_thread() > 0)
        return;
    start = gpuarb_clock_ns();
    gpuarb_atomic_add(&state->begun, 1);
    gpuarb_fence();
    while (!live->released) {
        if (gpuarb_clock_ns() - start >= limit_ns) {
            live->timed_out = 1;
            return;
        }
    }
}

/* Each block appends tag. log[0] counts the entries, which follow it. */
GPUARB_KERNEL(append, (uint32_t *, log), (uint32_t, tag))
{
    if (gpuarb_linear_thread() == 0)
        log[1 + gpuarb_atomic_add(log, 1)] = tag;
}

GPUARB_KERNEL(fault)
{
    __builtin_trap();
}
