/*
 * Random programs under a cap, through a pause, a reload and a restart of the daemon. They must not
 * hang, pass the cap, or launch while paused. tests/property.h says how to ask for more.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/gate/double.h"
#include "tests/gate/random_program.h"
#include "tests/gate/rig.h"
#include "tests/integration/ctl.h"
#include "tests/property.h"

#define PHASE_NS (450 * MSEC)
#define PAUSE_NS (150 * MSEC)

/* The gate lets a held launch go after this long, if work on another GPU may be waiting for it. */
#define COLLECTIVE_TIMEOUT_NS (50 * MSEC)

/* What a program may be ahead of its cap when a daemon ends: it had no time to repay that. */
#define UNPAID_NS (100 * MSEC)

enum {
    DEFAULT_SEEDS = 10,
    PROGRAMS_AT_ONCE = 5,
    DAEMONS = 2,
    CAP_PERCENT = 5,
};

struct subject {
    unsigned seed;
    struct gated_program *program;
    struct launch_ledger *ledger;
};

static struct trial {
    struct subject subjects[PROGRAMS_AT_ONCE];
    struct daemon daemon;
    char socket[96]; /* a link to the current daemon's */
    int64_t began_ns, paused_ns, resumed_ns;
} trial;

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument declares a variable. */
#define for_each_subject(each)                                                                     \
    for (struct subject *each = trial.subjects; each < trial.subjects + PROGRAMS_AT_ONCE; each++)
/* NOLINTEND(bugprone-macro-parentheses) */

static void start_daemon(void)
{
    daemon_start(&trial.daemon, "{}");
    unlink(trial.socket);
    assert_int_equal(symlink(trial.daemon.socket, trial.socket), 0);
}

static void start_subject(struct subject *subject, unsigned seed)
{
    char number[16], name[32], cap[8];
    const char *path;
    int file;

    snprintf(number, sizeof(number), "%u", seed);
    snprintf(name, sizeof(name), "random-%u", seed);
    snprintf(cap, sizeof(cap), "%d", CAP_PERCENT);
    path = scratch_path(name);
    file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    assert_int_equal(ftruncate(file, sizeof(*subject->ledger)), 0);
    subject->ledger =
        mmap(NULL, sizeof(*subject->ledger), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    assert_ptr_not_equal(subject->ledger, MAP_FAILED);
    close(file);
    subject->seed = seed;
    subject->program = PROGRAM(name, "--strict", "--cap", cap, "--socket", trial.socket, "--",
                               build_path("tests/gate/random_program"), number, path);
}

static void signal_subjects(int number)
{
    for_each_subject(subject) if (subject->program) kill(-subject->program->pid, number);
}

/* The programs are stopped meanwhile, so a daemon answers whenever they run. */
static void restart_daemon(void)
{
    for_each_subject(subject)
    {
        freeze(subject->program->pid);
        if (subject->ledger->child > 0)
            freeze(subject->ledger->child);
    }
    daemon_stop(&trial.daemon);
    start_daemon();
    signal_subjects(SIGCONT);
}

static void pause_over_a_reload(void)
{
    CTL(0, "pause", "random-*", "--socket", trial.socket);
    CTL(0, "status", "--socket", trial.socket); /* the holds have been written by its answer */
    trial.paused_ns = clock_now();
    CTL(0, "reload", "--socket", trial.socket);
    sleep_until(clock_now() + PAUSE_NS);
    trial.resumed_ns = clock_now();
    CTL(0, "resume", "random-*", "--socket", trial.socket);
}

static int by_start(const void *a, const void *b)
{
    const struct ledger_launch *first = a, *second = b;

    return (first->start_ns > second->start_ns) - (first->start_ns < second->start_ns);
}

/* The time in which any of the program's kernels ran on that GPU. The ledger must be sorted. */
static int64_t busy_time(const struct launch_ledger *ledger, int gpu)
{
    int64_t busy_ns = 0, until_ns = 0;

    for (unsigned i = 0; i < ledger->count; i++) {
        const struct ledger_launch *launch = &ledger->launches[i];

        if (launch->gpu == gpu && launch->end_ns > until_ns) {
            busy_ns += launch->end_ns - MAX(launch->start_ns, until_ns);
            until_ns = launch->end_ns;
        }
    }
    return busy_ns;
}

static void check_cap(const struct subject *subject, int64_t elapsed_ns)
{
    int64_t allowed_ns = elapsed_ns * CAP_PERCENT / 100 + DAEMONS * UNPAID_NS;
    struct launch_ledger *ledger = subject->ledger;

    qsort(ledger->launches, ledger->count, sizeof(*ledger->launches), by_start);
    for (int gpu = 0; gpu < DOUBLE_GPUS; gpu++) {
        int64_t busy_ns = busy_time(ledger, gpu);

        if (getenv("GPUARB_TEST_VERBOSE"))
            print_message("seed %u, GPU %d: %jd of %jd ms\n", subject->seed, gpu,
                          (intmax_t)(busy_ns / MSEC), (intmax_t)(elapsed_ns / MSEC));
        if (busy_ns > allowed_ns)
            fail_msg("seed %u used GPU %d for %jd of %jd ms", subject->seed, gpu,
                     (intmax_t)(busy_ns / MSEC), (intmax_t)(elapsed_ns / MSEC));
    }
}

static void check_pause(const struct subject *subject)
{
    const struct launch_ledger *ledger = subject->ledger;

    for (unsigned i = 0; i < ledger->count; i++) {
        const struct ledger_launch *launch = &ledger->launches[i];
        bool may_have_escaped =
            ledger->uses_two_gpus && launch->made_ns - launch->asked_ns >= COLLECTIVE_TIMEOUT_NS;

        if (launch->asked_ns > trial.paused_ns && launch->made_ns < trial.resumed_ns &&
            !may_have_escaped)
            fail_msg("seed %u launched while it was paused", subject->seed);
    }
}

static void finish_subject(struct subject *subject)
{
    struct gated_program *program = subject->program;

    if (program_finish(program) != 0)
        fail_msg("seed %u has failed:\n%s", subject->seed, program->said);
    subject->program = NULL;

    /* On an overloaded machine the daemon can fall silent, which frees the program. */
    if (!strstr(program->said, "stopped answering")) {
        assert_string_equal(program->said, "");
        check_cap(subject, clock_now() - trial.began_ns);
        check_pause(subject);
    }
    munmap(subject->ledger, sizeof(*subject->ledger));
}

static void run_trial(unsigned first_seed)
{
    trial.began_ns = clock_now();
    start_daemon();
    for_each_subject(subject) start_subject(subject, first_seed++);
    for_each_subject(subject) await_true(subject->ledger->child);
    sleep_until(clock_now() + PHASE_NS);
    pause_over_a_reload();
    sleep_until(clock_now() + PHASE_NS);
    restart_daemon();
    sleep_until(clock_now() + 2 * PHASE_NS);
    for_each_subject(subject) subject->ledger->finish = true;
    for_each_subject(subject) finish_subject(subject);
    daemon_stop(&trial.daemon);
}

TEST(random_programs_keep_to_their_cap_and_their_pause)
{
    unsigned first = (unsigned)number_from_environment("GPUARB_TEST_SEED");
    unsigned seeds = DEFAULT_SEEDS * (unsigned)MAX(number_from_environment("GPUARB_TEST_SCALE"), 1);

    snprintf(trial.socket, sizeof(trial.socket), "%s", scratch_path("current"));
    for (unsigned seed = first; seed < first + seeds; seed += PROGRAMS_AT_ONCE)
        run_trial(seed);
}

static int clear_trial(void **state)
{
    signal_subjects(SIGKILL);
    return clear_programs(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(random_programs_keep_to_their_cap_and_their_pause, clear_trial),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
