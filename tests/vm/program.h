/* A process that uses the kernel module on a test's orders, each in a thread of its own. */
#pragma once

#include "tests/integration/harness.h"

/* As its programs spell them, and not from the module's header. */
#define LOCKS_PATH "/dev/gpu_locking_module"
#define ACQUIRE 0x400468aaUL
#define RELEASE 0x400468abUL
#define SET_DEADLINE 0x400868acUL /* through a descriptor of its own, as a runner does */
#define BARRIER 0x400468b0UL

#define FORK 1UL /* leaves a child that keeps the device open */

struct program {
    pid_t pid;
    int socket;
};

/* SIGUSR1 interrupts what it is doing. */
struct program start_program(uid_t uid);

/* Returns once it is dead. */
void kill_program(struct program *program);
void kill_all_programs(void);

void order(const struct program *program, unsigned long request, uint64_t argument);
bool has_result(const struct program *program);

/* Waits for the next order to end. Returns 0 or a negative errno. */
int result_of(const struct program *program);

int call(const struct program *program, unsigned long request, uint64_t argument);

/* Whether one of its threads is asleep in that ioctl. */
bool is_blocked_in(const struct program *program, unsigned long request);
