/* What random_program.c shares with the test that runs it: a file that lists every launch. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    LEDGER_LAUNCHES = 1 << 16,
};

struct ledger_launch {
    int gpu;
    int64_t asked_ns;         /* when the program made the call */
    int64_t made_ns;          /* when the driver got it */
    int64_t start_ns, end_ns; /* when the kernel ran */
};

struct launch_ledger {
    atomic_bool finish; /* the test sets this to end the program */
    atomic_bool uses_two_gpus;
    atomic_int child; /* set once the program is under way: a pid, or -1 */
    atomic_uint count;
    struct ledger_launch launches[LEDGER_LAUNCHES];
};
