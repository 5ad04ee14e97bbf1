#include "tests/bench/growth.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CPU_GOAL 13

enum {
    FACTOR = 10,
    REPEATS = 3, /* the cheapest counts, since other load on the machine can only add to a cost */
    ARGUMENTS_MAX = 16,
};

#define AS_GROWTH(...) { __VA_ARGS__ },

static const struct growth {
    const char *name;
    growth_work *work;
    unsigned size;
    const char *unit;
    double memory_goal;
} growths[] = { GROWTH_TABLE(AS_GROWTH) };

double growth_cpu_s(void)
{
    struct timespec used;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / SEC;
}

int growth_open_input(FILE **input, struct reason *why)
{
    int fd = open(bench.build, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    *input = fd < 0 ? NULL : fdopen(fd, "w+");
    return *input ? 0 : fail_errno(why, "cannot create a file in %s", bench.build);
}

static void become_ctl(const char *const *arguments, FILE *input)
{
    const char *command[1 + ARGUMENTS_MAX + 1] = { "gpuarbctl" };
    char program[PATH_MAX];

    for (size_t i = 0; i < ARGUMENTS_MAX && arguments[i]; i++)
        command[1 + i] = arguments[i];
    snprintf(program, sizeof(program), "%s/bin/gpuarbctl", bench.build);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if ((!input || dup2(fileno(input), STDIN_FILENO) == 0) && freopen("/dev/null", "w", stdout))
        execv(program, (char *const *)command);
    _exit(1);
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + 1e-6 * (double)time.tv_usec;
}

pid_t growth_start_ctl(const char *const *arguments, FILE *input)
{
    pid_t pid = fork();

    if (pid == 0)
        become_ctl(arguments, input);
    return pid;
}

int growth_await_ctl(pid_t pid, const char *command, struct cost *cost, struct reason *why)
{
    struct rusage usage;
    int status = 0;
    pid_t ended = 0;

    while (pid > 0 && (ended = wait4(pid, &status, WNOHANG, &usage)) == 0) {
        sleep_until(clock_now() + MSEC);
        trial_heartbeat();
    }
    if (ended <= 0 || status != 0)
        return fail(why, -ECHILD, "gpuarbctl %s failed", command);
    cost->cpu_s = seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime);
    cost->peak_mib = (double)usage.ru_maxrss / KIB;
    return 0;
}

int growth_run_ctl(const char *const *arguments, FILE *input, struct cost *cost, struct reason *why)
{
    if (input && (fseeko(input, 0, SEEK_SET) < 0 || ferror(input)))
        return fail(why, -EIO, "cannot write a file in %s", bench.build);
    return growth_await_ctl(growth_start_ctl(arguments, input), arguments[0], cost, why);
}

static const struct growth *growth_of_this_row(void)
{
    const struct growth *growth = growths;

    while (strcmp(growth->name, bench.row) != 0)
        growth++;
    return growth;
}

/* trial->jobs is the size. */
static int measure_cost(const struct trial *trial, const struct progress *neighbour,
                        struct result *result, struct reason *why)
{
    struct cost cost = { 0 };
    int r = growth_of_this_row()->work(trial->jobs, &cost, why);

    (void)neighbour;
    *result = (struct result){ .samples = 1, .seconds = cost.cpu_s, .resident_mib = cost.peak_mib };
    return r;
}

static struct result cheapest_run(unsigned size)
{
    struct result cheapest = { 0 };
    char name[16];

    snprintf(name, sizeof(name), "%u", size);
    for (int i = 0; i < REPEATS; i++) {
        struct result result = trial_run(name, &(struct trial){ measure_cost, .jobs = size });

        if (!result.samples)
            return result;
        if (i == 0 || result.seconds < cheapest.seconds)
            cheapest = result;
    }
    return cheapest;
}

void measure_growth_row(void)
{
    const struct growth *growth = growth_of_this_row();
    struct result small = cheapest_run(growth->size), large = cheapest_run(FACTOR * growth->size);
    char size[32];

    snprintf(size, sizeof(size), "%u %s", FACTOR * growth->size, growth->unit);
    report_figure((struct figure){ size, "CPU", "ms", 1e3 * MEASURED(large, seconds),
                                   1e3 * MEASURED(small, seconds),
                                   (struct goal){ .at_most = CPU_GOAL } });
    if (large.resident_mib > 0)
        report_figure((struct figure){ size, "memory", "MiB", large.resident_mib,
                                       MEASURED(small, resident_mib),
                                       (struct goal){ .at_most = growth->memory_goal } });
}
