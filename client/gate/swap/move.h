/* Moves a GPU's chunks. Call these with the context lock and the memory lock. */
#pragma once

#include "client/gate/swap/swap.h"

/*
 * Chooses chunks with at least `bytes`, if so much is on the GPU. Fails if their host buffers would
 * take the GPU's past host_limit, or are more than the process can get.
 */
int move_plan(struct swap_gpu *gpu, uint64_t bytes, uint64_t host_limit, struct reason *why);

/* Makes that plan and carries it out. The program must have drained. */
int move_out(struct swap_gpu *gpu, uint64_t bytes, uint64_t host_limit, struct reason *why);

/* Moves swapped-out chunks back until all are on the GPU, or one fails. */
CUresult move_in(struct swap_gpu *gpu);

/*
 * Takes one step towards having spare host buffers for that many bytes, or none. Returns false if
 * there is no step to take. The first function drops the memory lock for a while.
 */
bool move_add_spare(struct swap_gpu *gpu, uint64_t bytes, uint64_t host_limit);
bool move_drop_spare(struct swap_gpu *gpu);
