/*
 * Runs a trial's processes. The parent never opens a GPU, since a driver does not survive a fork.
 */
#include <assert.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/bench.h"

#define STALL_LIMIT_NS (20 * SEC)

enum {
    SHARED_RESULTS_MAX = 64,
    NEIGHBOURS_MAX = 8,
};

struct process {
    pid_t pid;
    _Alignas(64) atomic_ullong heartbeats; /* on its own cache line, away from the other party's */
    struct reason why;
};

struct shared {
    struct progress progress; /* the neighbour's progress */
    struct result result;
    struct process subject, neighbours[NEIGHBOURS_MAX];
};

static struct process *this_process;

void trial_heartbeat(void)
{
    atomic_fetch_add_explicit(&this_process->heartbeats, 1, memory_order_relaxed);
}

static int be_neighbour(const struct trial *trial, struct shared *shared)
{
    const struct route *route = trial->neighbour.route;
    int r = route->open(&trial->neighbour, &this_process->why);

    if (r == 0)
        r = route->pipeline(UINT64_MAX, &shared->progress, &this_process->why);
    shared->progress.stop = true;
    return r;
}

static int be_subject(const struct trial *trial, struct shared *shared)
{
    while (trial->neighbour.route && shared->progress.kernels == 0) {
        if (shared->progress.stop)
            return fail(&shared->subject.why, -ECHILD, "its neighbour never ran");
        sleep_until(clock_now() + MSEC);
    }
    return trial->method(trial, &shared->progress, &shared->result, &shared->subject.why);
}

static int become_user(uid_t uid, struct reason *why)
{
    if (uid != 0 && (setgroups(0, NULL) < 0 || setgid(uid) < 0 || setuid(uid) < 0))
        return fail_errno(why, "cannot become user %u", uid);
    return 0;
}

static void spawn(struct process *process, uid_t uid,
                  int (*role)(const struct trial *, struct shared *), const struct trial *trial,
                  struct shared *shared)
{
    pid_t pid = fork();

    if (pid == 0) {
        int r = become_user(uid, &process->why);

        this_process = process;
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* set only now, since changing user clears it */
        _exit(r < 0 || role(trial, shared) < 0);
    }
    process->pid = pid;
}

static int await_exit(const struct process *process, int *status, struct reason *why)
{
    int64_t stalled_ns = clock_now() + STALL_LIMIT_NS;
    uint64_t heartbeats = process->heartbeats;
    pid_t ended;

    while ((ended = waitpid(process->pid, status, WNOHANG)) == 0) {
        int64_t now = clock_now();

        if (process->heartbeats != heartbeats) {
            heartbeats = process->heartbeats;
            stalled_ns = now + STALL_LIMIT_NS;
        }
        if (now > MIN(stalled_ns, bench.deadline_ns)) {
            kill(process->pid, SIGKILL);
            waitpid(process->pid, status, 0);
            return fail(why, -ETIMEDOUT, now > stalled_ns ? "it stalled" : "the run's time is up");
        }
        sleep_until(now + 20 * MSEC);
    }
    return ended < 0 ? fail_errno(why, "waitpid") : 0;
}

static int reap(const struct process *process, struct reason *why)
{
    int status, r;

    if (process->pid < 0)
        return fail(why, -ECHILD, "cannot start a process");
    r = await_exit(process, &status, why);
    if (r < 0)
        return r;
    if (WIFSIGNALED(status))
        return fail(why, -ECHILD, "%s", strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) ? fail(why, -ECHILD, "%s", process->why.text) : 0;
}

static int run_processes(const struct trial *trial, struct shared *shared, struct reason *why)
{
    unsigned neighbours = trial->neighbour.route ? 1 + trial->extra_neighbours : 0;
    int r;

    assert(neighbours <= NEIGHBOURS_MAX);
    if (clock_now() >= bench.deadline_ns)
        return fail(why, -ETIMEDOUT, "the run's time is up");
    for (unsigned i = 0; i < neighbours; i++)
        spawn(&shared->neighbours[i], trial->neighbour.uid, be_neighbour, trial, shared);
    spawn(&shared->subject, trial->subject.uid, be_subject, trial, shared);
    r = reap(&shared->subject, why);
    shared->progress.stop = true;
    for (unsigned i = 0; i < neighbours; i++)
        if (reap(&shared->neighbours[i], why) < 0)
            r = fail_in(why, -ECHILD, "the neighbour");
    return r;
}

static bool can_run(const struct party *party)
{
    return !party->route || (party->route->hosted ? bench.daemon != 0 : bench.native != NULL);
}

struct result trial_run(const char *name, const struct trial *trial)
{
    struct result result = { 0 };
    struct shared *shared;
    struct reason why;

    if (!can_run(&trial->subject) || !can_run(&trial->neighbour))
        return result;
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        reason_from_errno(&why, "mmap");
        report_failure(name, &why);
        return result;
    }
    if (run_processes(trial, shared, &why) < 0) {
        report_failure(name, &why);
    } else {
        result = shared->result;
        report_trial(name, &result);
    }
    munmap(shared, sizeof(*shared));
    return result;
}

struct result trial_share(const char *name, const struct trial *trial)
{
    static struct {
        char name[64];
        struct result result;
    } known[SHARED_RESULTS_MAX];
    static size_t count;

    for (size_t i = 0; i < count; i++)
        if (strcmp(known[i].name, name) == 0)
            return known[i].result;
    assert(count < ARRAY_SIZE(known));
    snprintf(known[count].name, sizeof(known[count].name), "%s", name);
    known[count].result = trial_run(name, trial);
    return known[count++].result;
}
