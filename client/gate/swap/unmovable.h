/*
 * Notices what would break if the program's memory moved. Such a program stays on the GPU, and its
 * later allocations are the driver's ordinary kind. A reason is a clause, such as "it uses NCCL".
 */
#pragma once

#include "client/gate/swap/swap.h"

/* The first reason holds for the rest of the process's life. These two need no lock. */
PRINTF_LIKE(1, 2) void unmovable_note(const char *format, ...);
const char *unmovable_reason(void);

/* Call with the memory lock. Returns that reason, or one that holds only for now, or NULL. */
const char *unmovable_obstacle(const struct swap_gpu *gpu);

/* Call without any lock. These look at the loaded libraries, and at the open device files. */
void unmovable_check_imports(void);
void unmovable_check_devices(void);

/* The members of a call_guard. */
void unmovable_note_caller(const void *caller);
void *unmovable_wrap_unknown(const char *name, void *function);
