/* Programs under `gpuarbctl run`, driven a line at a time. See program.c for their commands. */
#pragma once

#include "tests/integration/raw.h"

struct gated_program {
    pid_t pid;
    int input, output;
    char said[4096]; /* all of its output except its answers */
    char answer[256];
};

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/*
 * program_exec() starts any command. program_run() starts `gpuarbctl run --name` with these words,
 * and adds the test program as the command unless the words include "--".
 */
struct gated_program *program_exec(const char *const argv[]);
struct gated_program *program_run(const char *const words[]);
#define PROGRAM(...) program_run(WORDS(__VA_ARGS__))

PRINTF_LIKE(2, 3) void tell(struct gated_program *program, const char *format, ...);

/* Waits for the program to finish a line of commands, and returns their CUDA result. */
unsigned await_answer(struct gated_program *program);

/* Calls tell() and await_answer(), and requires success. */
#define ask(who, ...)                                                                              \
    do {                                                                                           \
        struct gated_program *asked_ = (who);                                                      \
                                                                                                   \
        tell(asked_, __VA_ARGS__);                                                                 \
        assert_int_equal(await_answer(asked_), 0);                                                 \
    } while (0)

/* Returns one of the counts in the program's last answer. */
long count_of(const struct gated_program *program, const char *name);

/* Once the daemon has a job of the named queue, requires that the program has not answered. */
void assert_is_held(struct gated_program *program, const char *name);

/* Closes the program's input. Returns its exit status, as await_exit() does. */
int program_finish(struct gated_program *program);

/*
 * Returns the shared daemon's newest queue of that name, or NULL. It is valid for as long as the
 * status reply that it is part of.
 */
const Gpuarb__QueueStatus *queue_named(const char *name);
uint64_t launches_seen(const char *name, const char *kind);
void set_paused(const char *name, bool paused);

/* Starts an idle program that could outrank the others, so that their launches are paced. */
struct gated_program *add_idle_rival(void);

/* A cmocka teardown: kills whatever a test has left, and waits for the daemon to forget it. */
int clear_programs(void **state);
#define GATE_TEST(name) cmocka_unit_test_teardown(name, clear_programs)

/*
 * For main(): runs the tests with a daemon on the double; on a GPU, reports a skip. The double has
 * time slices only in a SLICED_TEST(), so every other test sees the pacing that AMD and MPS get.
 */
int run_tests_on_double(const struct CMUnitTest *tests, size_t count);
