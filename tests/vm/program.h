/*
 * A child process that makes the kernel module's ioctls on a test's orders, each in a new thread.
 */
#pragma once

#include "tests/integration/harness.h"

/*
 * These are spelled out as existing programs have them, so a change to the module's header fails.
 */
#define LOCKS_PATH "/dev/gpu_locking_module"
#define ACQUIRE 0x400468aaUL
#define RELEASE 0x400468abUL
#define SET_DEADLINE 0x400868acUL /* sent through a separate descriptor */
#define BARRIER 0x400468b0UL

#define FORK 1UL /* not an ioctl: forks a child that keeps the device open */

struct program {
    pid_t pid;
    int socket;
};

/* Starts a program as this user. SIGUSR1 interrupts the ioctl that it is blocked in. */
struct program start_program(uid_t uid);

/* Kills the program, and waits for it to die. */
void kill_program(struct program *program);
void kill_all_programs(void);

void order(const struct program *program, unsigned long request, uint64_t argument);
bool has_result(const struct program *program);

/* Waits for the next order to end. Returns 0 or a negative errno. */
int result_of(const struct program *program);

int call(const struct program *program, unsigned long request, uint64_t argument);

/* Whether one of the program's threads is blocked in that ioctl. */
bool is_blocked_in(const struct program *program, unsigned long request);
