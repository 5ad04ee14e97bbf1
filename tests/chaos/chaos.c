/*
 * Kills, stops and starves clients, workers and the daemon at random while jobs and leases run.
 * Nothing may hang, every job must be accounted for once, and nothing may be left behind.
 *
 * The seed fixes the blows and the actors' choices, but not how the processes interleave.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/lease_page.h"
#include "tests/chaos/actor.h"
#include "tests/integration/raw.h"
#include "tests/property.h"

#define SHORT_SILENCE_NS (100 * MSEC)
#define CONFIG                                                                                     \
    "{\"cpu\": {\"cus\": 2}, \"worker_idle\": \"5ms\", \"silence_timeout\": \"100ms\","            \
    " \"log_level\": \"warning\"}"

enum {
    BLOWS_PER_ROUND = 50,
    BLOWS_PER_CHECK = 10,
    WORKERS_MAX = 32,
};

static struct stage *stage;
static char stage_path[64];
static pid_t actors[ROLES];

static struct daemon own;
static int witness = -1; /* an idle connection, which keeps the tenant and its accounts */
static size_t idle_descriptors;

static uint64_t blows;

/* The cast */

static void start_daemon(void)
{
    daemon_start_program(&own, "tests/short-gpuarbd", CONFIG);
    witness = raw_greet(&own);
    idle_descriptors = count_descriptors(own.pid);
    assert_int_equal(symlink(own.socket, stage->socket), 0);
}

static void forget_daemon(void)
{
    unlink(stage->socket);
    close(witness);
    witness = -1;
}

static void start_actor(enum role role)
{
    uint64_t seed = below(UINT64_MAX);

    fflush(NULL);
    actors[role] = fork();
    assert_true(actors[role] >= 0);
    if (actors[role] > 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(witness);
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL); /* cmocka's handlers would go on with the tests */
    exit(actor_play(stage, role, seed));
}

static int reap_actor(enum role role)
{
    int status = await_exit(actors[role]);

    actors[role] = 0;
    return status;
}

static size_t list_workers(pid_t workers[WORKERS_MAX])
{
    char path[64], text[16 * WORKERS_MAX] = "", *at = text;
    size_t count = 0;
    int fd;

    snprintf(path, sizeof(path), "/proc/%d/task/%d/children", own.pid, own.pid);
    fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        fail_msg("cannot read %s", path);
    assert_true(read(fd, text, sizeof(text) - 1) >= 0);
    close(fd);
    while (count < WORKERS_MAX && (workers[count] = (pid_t)strtol(at, &at, 10)) > 0)
        count++;
    return count;
}

/* A pidfd, or -1 for none. The second look shows that the number had not gone to a stranger. */
static int pick_worker(void)
{
    pid_t workers[WORKERS_MAX], chosen;
    uint64_t choice = below(UINT32_MAX);
    size_t count = list_workers(workers);
    int pidfd;

    if (!count)
        return -1;
    chosen = workers[choice % count];
    pidfd = (int)syscall(SYS_pidfd_open, chosen, 0);
    for (count = list_workers(workers); count; count--)
        if (workers[count - 1] == chosen)
            return pidfd;
    if (pidfd >= 0)
        close(pidfd);
    return -1;
}

/* Checks */

static void assert_alive(pid_t pid, const char *who)
{
    siginfo_t how = { 0 };

    assert_int_equal(waitid(P_PID, (id_t)pid, &how, WEXITED | WNOHANG | WNOWAIT), 0);
    if (how.si_pid)
        fail_msg("%s ended by itself, with status or signal %d", who, how.si_status);
}

static void assert_all_alive(void)
{
    assert_alive(own.pid, "gpuarbd");
    for (enum role role = 0; role < ROLES; role++)
        assert_alive(actors[role], "an actor");
}

static uint64_t batches_of(enum role role, bool flawless)
{
    return flawless ? stage->actors[role].flawless_batches : stage->actors[role].batches;
}

/* Each actor, but the one excused, must get through a batch. */
static void await_progress(enum role excused, bool flawless)
{
    uint64_t before[ROLES];

    for (enum role role = 0; role < ROLES; role++)
        before[role] = batches_of(role, flawless);
    for (enum role role = 0; role < ROLES; role++)
        await_true(
            (assert_all_alive(), role == excused || batches_of(role, flawless) > before[role]));
}

static bool daemon_holds_nothing(void)
{
    const Gpuarb__Reply *reply = raw_call(witness, &REQUEST(STATUS, status, EMPTY), -1);
    const Gpuarb__TenantStatus *tenant = reply->status->tenants[0];
    pid_t workers[WORKERS_MAX];

    for (size_t i = 0; i < tenant->n_quotas; i++)
        if (tenant->quotas[i]->used != (strcmp(tenant->quotas[i]->name, "connections") == 0))
            return false;
    return !reply->status->n_queues && !list_workers(workers) &&
           count_descriptors(own.pid) <= idle_descriptors;
}

/* Blows */

static void pause_up_to(int64_t ns)
{
    sleep_until(clock_now() + between(0, ns));
}

/* Sometimes for long enough that others give up on it. */
static void pause_while_stopped(int64_t patience_ns)
{
    if (one_in(8))
        sleep_until(clock_now() + patience_ns);
    pause_up_to(5 * MSEC);
}

static void kill_actor(void)
{
    enum role role = (enum role)below(ROLES);

    assert_int_equal(kill(actors[role], SIGKILL), 0);
    assert_int_equal(reap_actor(role), 128 + SIGKILL);
    start_actor(role);
}

static void stop_actor(void)
{
    enum role role = (enum role)below(ROLES);

    freeze(actors[role]);
    if (one_in(3))
        await_progress(role, false);
    pause_up_to(5 * MSEC);
    assert_int_equal(kill(actors[role], SIGCONT), 0);
}

static void strike_worker(int signal)
{
    int pidfd = pick_worker();

    syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0); /* it may be gone */
    if (signal == SIGSTOP) {
        pause_while_stopped(3 * SHORT_SILENCE_NS / 2);
        syscall(SYS_pidfd_send_signal, pidfd, SIGCONT, NULL, 0);
    }
    if (pidfd >= 0)
        close(pidfd);
}

static void kill_worker(void)
{
    strike_worker(SIGKILL);
}

static void stop_worker(void)
{
    strike_worker(SIGSTOP);
}

static void stop_daemon(void)
{
    freeze(own.pid);
    pause_while_stopped(one_in(3) ? LEASE_LAPSE_NS : SHORT_SILENCE_NS);
    assert_int_equal(kill(own.pid, SIGCONT), 0);
}

static void kill_daemon(void)
{
    daemon_kill(&own);
    forget_daemon();
    start_daemon();
}

static void fail_allocations(void)
{
    stage->shortage.odds = (unsigned)any_magnitude(7);
    pause_up_to(30 * MSEC);
    stage->shortage.odds = 0;
}

/* Around the daemon's reserve of descriptors, and below it. */
static void take_descriptors_away(void)
{
    struct rlimit before, scarce;

    assert_int_equal(prlimit(own.pid, RLIMIT_NOFILE, NULL, &before), 0);
    scarce = (struct rlimit){ (rlim_t)between(8, 80), before.rlim_max };
    assert_int_equal(prlimit(own.pid, RLIMIT_NOFILE, &scarce, NULL), 0);
    pause_up_to(20 * MSEC);
    assert_int_equal(prlimit(own.pid, RLIMIT_NOFILE, &before, NULL), 0);
}

/* Only a daemon that lives through the later blows can show what they made it leak. */
static void strike(bool spare_daemon)
{
    static void (*const kinds[])(void) = {
        kill_actor,  kill_actor,  stop_actor,  stop_actor,
        kill_worker, stop_worker, stop_daemon, kill_daemon,
    };
    static void (*const starvations[])(void) = { fail_allocations, take_descriptors_away };

    pause_up_to(4 * MSEC);
    assert_all_alive();
    kinds[below(ARRAY_SIZE(kinds) - spare_daemon)]();
    blows++;
    if (one_in(2))
        starvations[below(ARRAY_SIZE(starvations))]();
}

PROPERTY(nothing_hangs_or_is_lost_doubled_or_leaked, 2)
{
    stage->over = false;
    start_daemon();
    for (enum role role = 0; role < ROLES; role++)
        start_actor(role);
    for (int i = 1; i <= BLOWS_PER_ROUND; i++) {
        strike(i > BLOWS_PER_ROUND / 2);
        if (i % BLOWS_PER_CHECK == 0)
            await_progress(ROLES, i == BLOWS_PER_ROUND);
    }

    stage->over = true;
    for (enum role role = 0; role < ROLES; role++)
        assert_int_equal(reap_actor(role), 0);
    await_true(daemon_holds_nothing());
    forget_daemon();
    daemon_stop(&own);
}

static int set_stage(void **state)
{
    int fd;

    (void)state;
    snprintf(stage_path, sizeof(stage_path), "%s/stage", shared_daemon.folder);
    fd = open(stage_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, sizeof(*stage)) < 0)
        return -1;
    stage = mmap(NULL, sizeof(*stage), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (stage == MAP_FAILED)
        return -1;
    snprintf(stage->socket, sizeof(stage->socket), "%s/current", shared_daemon.folder);
    snprintf(stage->module, sizeof(stage->module), "%s", build_path("kernels/testing.so"));
    return setenv(SHORTAGE_VARIABLE, stage_path, 1);
}

static int clear_stage(void **state)
{
    uint64_t receipts = 0;

    for (enum role role = 0; role < ROLES; role++) {
        receipts += stage->actors[role].receipts;
        if (actors[role] > 0 && kill(actors[role], SIGKILL) == 0)
            reap_actor(role);
    }
    printf("%ju kills and stops, %ju failed calls injected, %ju receipts\n", (uintmax_t)blows,
           (uintmax_t)stage->shortage.failures, (uintmax_t)receipts);
    name_failed_seed(state);
    if (own.pid > 0) { /* the round failed */
        char *log = read_file(own.log, NULL);

        fprintf(stderr, "The daemon's log:\n%s", log);
        free(log);
        daemon_kill(&own);
    }
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(nothing_hangs_or_is_lost_doubled_or_leaked, set_stage,
                                        clear_stage),
    };

    return run_on_cpu(tests, NULL);
}
