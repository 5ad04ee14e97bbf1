/* What the tests of swapping share. swap_program.c has the programs' commands; sizes are in MiB. */
#pragma once

#include <signal.h>

#include "tests/gate/double.h"
#include "tests/gate/rig.h"
#include "tests/integration/ctl.h"

enum {
    GPU_MIB = 32, /* as programs see it; the daemon's margin is for a GPU of DAEMON_GPU_MIB */
    DAEMON_GPU_MIB = 512,
};

/* Starts a program with these variables and options of `run`, and gives it no command yet. */
struct gated_program *start_with(const char *variables, const char *name, const char *options);

/* Starts a program on the first GPU, and waits until the daemon knows what the commands made. */
struct gated_program *start(const char *name, const char *options, const char *commands);
#define SWAPPABLE "--swappable "

/* The daemon's view of the program on the first GPU. It is valid until the next status. */
const Gpuarb__GatedMemory *memory_of(const struct gated_program *program);
#define swapped_mib(program) (memory_of(program)->swapped_bytes / MIB)

/* What the double says that the program has on the first GPU. Asking brings nothing back. */
long held_mib(struct gated_program *program);

/* Starts `gpuarbctl evict`, and does not wait for it. */
struct gated_program *start_evicting(const char *name);

/* Waits until the program has stopped at the call that its "stall" command named. */
void await_stall(const struct gated_program *program);

uint64_t pinned_mib(void); /* of all tenants */
void configure(const char *config);
void kill_program(struct gated_program *program);

/* Once status says that the program waits for that, requires that it has not answered. */
void assert_waits_for(struct gated_program *program, const char *words);

#define assert_answers(program, result) assert_int_equal(await_answer(program), result)

#define assert_out_of_memory(program, ...)                                                         \
    do {                                                                                           \
        tell(program, __VA_ARGS__);                                                                \
        assert_answers(program, CUDA_ERROR_OUT_OF_MEMORY);                                         \
    } while (0)

#define assert_cannot_evict(name, words)                                                           \
    do {                                                                                           \
        CTL(1, "evict", name);                                                                     \
        assert_contains(printed.text, words);                                                      \
    } while (0)

/* A cmocka teardown, which also requires that all host memory has been refunded. */
int clear_swapping(void **state);
#define SWAP_TEST(name) cmocka_unit_test_teardown(name, clear_swapping)

int run_swap_tests(const struct CMUnitTest *tests, size_t count);
