/*
 * A chunk is one handle's worth of device memory, whose contents are either on the GPU or in a host
 * buffer. It is mapped at its home, through which the gate copies it, and wherever the program has
 * mapped it. All of these addresses stay reserved while the chunk is swapped out.
 *
 * The caller holds the memory lock, or is a thread of a move whose leader holds it.
 */
#pragma once

#include "client/gate/swap/swap.h"

/* A mapping of a chunk: its home, or one of the program's own. */
struct chunk_view {
    struct list link;
    CUdeviceptr address;
    size_t bytes;
    unsigned access; /* from the chunk's own GPU */
    bool mapped;
};

struct chunk {
    struct list link;
    struct swap_gpu *gpu;
    struct cuda_allocation properties;
    CUdeviceptr home;
    size_t bytes;
    struct chunk_view home_view;
    struct list views; /* the home's comes first */

    /* A swapped-out chunk still has its handle, and some mappings, only if the driver kept them. */
    bool swapped, has_handle;
    uint64_t handle; /* the driver's */
    void *host;      /* kept after a return, since making it costs more than filling it */
    bool chosen;     /* for the current move */
};

/* Gives device memory to a chunk whose members up to `bytes` are set, and adds it to its GPU. */
CUresult chunk_create(struct chunk *chunk);
void chunk_destroy(struct chunk *chunk);

/* Lets that GPU read and write the range. */
CUresult chunk_allow_access(const struct swap_gpu *gpu, CUdeviceptr address, size_t bytes,
                            int device);

/* Returns memory with all its pages present, or NULL. This function needs no lock. */
void *host_buffer_new(size_t bytes);
void host_buffer_free(void *buffer, size_t bytes);

/* The functions below need the GPU's context to be current. */

/* Takes over a buffer of the chunk's size. */
void chunk_adopt_host(struct chunk *chunk, void *buffer);
void chunk_drop_host(struct chunk *chunk);

/* Even if either fails, the chunk's contents are whole in the place that `swapped` names. */
CUresult chunk_move_out(struct chunk *chunk);
CUresult chunk_move_in(struct chunk *chunk);
