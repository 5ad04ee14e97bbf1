/*
 * A job's steps after gpuarbd has checked them: one block without pointers, to be copied to a
 * worker. Memory and modules go by the ids of the worker's resources.
 */
#pragma once

#include <stdint.h>

#include "daemon/backend/backend.h"

struct packed_place {
    uint64_t resource;
    uint64_t offset;
    bool in_host;
};

/* An argument that the worker must fill in with an address. */
struct packed_pointer {
    struct packed_place place;
    uint64_t argument_offset;
};

struct packed_step {
    enum operation_kind kind;
    union {
        struct {
            uint64_t module;
            uint32_t kernel; /* its index there */
            uint32_t grid[3];
            uint32_t block[3];
            uint32_t shared_bytes;
            bool sliceable;
            uint32_t block_offset_at; /* among its arguments */
            uint32_t pointer_count;
            uint32_t pointers_at; /* these two are offsets in the block, and multiples of 8 */
            uint32_t arguments_at;
        } launch;
        struct {
            struct packed_place to, from;
            uint64_t bytes;
            uint8_t value;
        } memory;
    };
};

struct packed_plan {
    uint64_t step_count;
    struct packed_step steps[];
};

static inline void *packed_at(struct packed_plan *plan, size_t offset)
{
    return (char *)plan + offset;
}

/* A start's new argument values are a run of these, each followed by its value, padded to 8. */
struct packed_patch {
    uint32_t step;
    uint16_t argument_offset;
    uint16_t bytes;
};

static inline size_t patch_size(size_t value_bytes)
{
    return sizeof(struct packed_patch) + round_up(value_bytes, 8);
}
