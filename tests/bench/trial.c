/* Runs a trial's processes. This one never opens a GPU, so its children can. */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/bench.h"

#define TRIAL_LIMIT_NS (20 * SEC) /* and 10 ms more for each job that arrives at intervals */

struct shared {
    struct progress progress; /* the neighbour's */
    struct result result;
    struct reason subject_why, neighbour_why;
};

static int be_neighbour(const struct trial *trial, struct shared *shared)
{
    const struct route *route = trial->neighbour.route;
    int r = route->open(&trial->neighbour, &shared->neighbour_why);

    if (r == 0)
        r = route->pipeline(UINT64_MAX, &shared->progress, &shared->neighbour_why);
    shared->progress.stop = true;
    return r;
}

static int be_subject(const struct trial *trial, struct shared *shared)
{
    while (trial->neighbour.route && shared->progress.kernels == 0) {
        if (shared->progress.stop)
            return fail(&shared->subject_why, -ECHILD, "its neighbour never ran");
        sleep_until(clock_now() + MSEC);
    }
    return trial->method(trial, &shared->progress, &shared->result, &shared->subject_why);
}

static pid_t spawn(int (*role)(const struct trial *, struct shared *), const struct trial *trial,
                   struct shared *shared, int64_t limit_ns)
{
    pid_t pid = fork();

    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        alarm((unsigned)divide_up((uint64_t)limit_ns, SEC));
        _exit(role(trial, shared) < 0);
    }
    return pid;
}

static int reap(pid_t pid, const struct reason *its_why, struct reason *why)
{
    int status;

    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return fail(why, -ECHILD, "cannot start a process");
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        return fail(why, -ETIMEDOUT, "it passed its time limit");
    if (WIFSIGNALED(status))
        return fail(why, -ECHILD, "%s", strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) ? fail(why, -ECHILD, "%s", its_why->text) : 0;
}

static int run_processes(const struct trial *trial, struct shared *shared, struct reason *why)
{
    int64_t spacing_ns = trial->method == measure_arrivals ? 10 * MSEC * trial->jobs : 0;
    int64_t left_ns = bench.deadline_ns - clock_now();
    int64_t limit_ns = MIN(TRIAL_LIMIT_NS + spacing_ns, left_ns);
    pid_t neighbour = 0;
    int r;

    if (limit_ns <= 0)
        return fail(why, -ETIMEDOUT, "the run's time is up");
    if (trial->neighbour.route)
        neighbour = spawn(be_neighbour, trial, shared, limit_ns);
    r = reap(spawn(be_subject, trial, shared, limit_ns), &shared->subject_why, why);
    shared->progress.stop = true;
    if (neighbour && reap(neighbour, &shared->neighbour_why, why) < 0)
        return fail_in(why, -ECHILD, "the neighbour");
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
