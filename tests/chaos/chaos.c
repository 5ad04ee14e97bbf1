/*
 * Kills and stops clients, workers and the daemon at random, and makes their allocations fail,
 * while jobs and leases run. Nothing may hang or leak, and every job must end exactly once.
 *
 * The seed fixes the faults and the clients' choices, but not how the processes interleave.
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
#include "tests/chaos/client.h"
#include "tests/integration/raw.h"
#include "tests/property.h"

#define SHORT_SILENCE_NS (100 * MSEC)
#define CONFIG                                                                                     \
    "{\"cpu\": {\"cus\": 2}, \"worker_idle\": \"5ms\", \"silence_timeout\": \"100ms\","            \
    " \"log_level\": \"warning\"}"

enum {
    FAULTS_PER_ROUND = 50,
    FAULTS_PER_CHECK = 10,
    WORKERS_MAX = 32,
};

static struct shared_state *shared;
static char shared_path[64];
static pid_t clients[ROLES];

static struct daemon own;
static int idle_connection = -1; /* keeps the tenant and its quota accounts alive */
static size_t idle_descriptors;

static uint64_t faults;

/* Processes */

static void start_daemon(void)
{
    daemon_start_program(&own, "tests/faulty-gpuarbd", CONFIG);
    idle_connection = raw_greet(&own);
    idle_descriptors = count_descriptors(own.pid);
    assert_int_equal(symlink(own.socket, shared->socket), 0);
}

static void forget_daemon(void)
{
    unlink(shared->socket);
    close(idle_connection);
    idle_connection = -1;
}

static void start_client(enum role role)
{
    uint64_t seed = below(UINT64_MAX);

    fflush(NULL);
    clients[role] = fork();
    assert_true(clients[role] >= 0);
    if (clients[role] > 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(idle_connection);
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL); /* cmocka's handlers would resume the tests in the child */
    exit(client_main(shared, role, seed));
}

static int reap_client(enum role role)
{
    int status = await_exit(clients[role]);

    clients[role] = 0;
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

/*
 * Returns a pidfd of a random worker, or -1 if there is none. Listing the workers again after
 * opening the pidfd shows that the pid was not reused by another process.
 */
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
        assert_alive(clients[role], "a client");
}

static uint64_t batches_of(enum role role, bool clean)
{
    return clean ? shared->clients[role].clean_batches : shared->clients[role].batches;
}

/* Waits until every client except `excused` has finished another batch. */
static void await_progress(enum role excused, bool clean)
{
    uint64_t before[ROLES];

    for (enum role role = 0; role < ROLES; role++)
        before[role] = batches_of(role, clean);
    for (enum role role = 0; role < ROLES; role++)
        await_true((assert_all_alive(), role == excused || batches_of(role, clean) > before[role]));
}

static bool daemon_holds_nothing(void)
{
    const Gpuarb__Reply *reply = raw_call(idle_connection, &REQUEST(STATUS, status, EMPTY), -1);
    const Gpuarb__TenantStatus *tenant = reply->status->tenants[0];
    pid_t workers[WORKERS_MAX];

    for (size_t i = 0; i < tenant->n_quotas; i++)
        if (tenant->quotas[i]->used != (strcmp(tenant->quotas[i]->name, "connections") == 0))
            return false;
    return !reply->status->n_queues && !list_workers(workers) &&
           count_descriptors(own.pid) <= idle_descriptors;
}

/* Faults */

static void pause_up_to(int64_t ns)
{
    sleep_until(clock_now() + between(0, ns));
}

/* One time in eight, the pause lasts long enough for the stopped process's peers to time out. */
static void pause_while_stopped(int64_t timeout_ns)
{
    if (one_in(8))
        sleep_until(clock_now() + timeout_ns);
    pause_up_to(5 * MSEC);
}

static void kill_client(void)
{
    enum role role = (enum role)below(ROLES);

    assert_int_equal(kill(clients[role], SIGKILL), 0);
    assert_int_equal(reap_client(role), 128 + SIGKILL);
    start_client(role);
}

static void stop_client(void)
{
    enum role role = (enum role)below(ROLES);

    freeze(clients[role]);
    if (one_in(3))
        await_progress(role, false);
    pause_up_to(5 * MSEC);
    assert_int_equal(kill(clients[role], SIGCONT), 0);
}

static void signal_worker(int signal)
{
    int pidfd = pick_worker();

    syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0); /* the worker may have exited */
    if (signal == SIGSTOP) {
        pause_while_stopped(3 * SHORT_SILENCE_NS / 2);
        syscall(SYS_pidfd_send_signal, pidfd, SIGCONT, NULL, 0);
    }
    if (pidfd >= 0)
        close(pidfd);
}

static void kill_worker(void)
{
    signal_worker(SIGKILL);
}

static void stop_worker(void)
{
    signal_worker(SIGSTOP);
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
    shared->injection.odds = (unsigned)any_magnitude(7);
    pause_up_to(30 * MSEC);
    shared->injection.odds = 0;
}

/* Briefly lowers the daemon's descriptor limit to around or below the number that it reserves. */
static void take_descriptors_away(void)
{
    struct rlimit before, scarce;

    assert_int_equal(prlimit(own.pid, RLIMIT_NOFILE, NULL, &before), 0);
    scarce = (struct rlimit){ (rlim_t)between(8, 80), before.rlim_max };
    assert_int_equal(prlimit(own.pid, RLIMIT_NOFILE, &scarce, NULL), 0);
    pause_up_to(20 * MSEC);
    assert_int_equal(prlimit(own.pid, RLIMIT_NOFILE, &before, NULL), 0);
}

/* The second half of a round spares the daemon, because only a surviving daemon can show leaks. */
static void inject_fault(bool spare_daemon)
{
    static void (*const kinds[])(void) = {
        kill_client, kill_client, stop_client, stop_client,
        kill_worker, stop_worker, stop_daemon, kill_daemon,
    };
    static void (*const exhaustions[])(void) = { fail_allocations, take_descriptors_away };

    pause_up_to(4 * MSEC);
    assert_all_alive();
    kinds[below(ARRAY_SIZE(kinds) - spare_daemon)]();
    faults++;
    if (one_in(2))
        exhaustions[below(ARRAY_SIZE(exhaustions))]();
}

PROPERTY(nothing_hangs_or_is_lost_doubled_or_leaked, 2)
{
    shared->over = false;
    start_daemon();
    for (enum role role = 0; role < ROLES; role++)
        start_client(role);
    for (int i = 1; i <= FAULTS_PER_ROUND; i++) {
        inject_fault(i > FAULTS_PER_ROUND / 2);
        if (i % FAULTS_PER_CHECK == 0)
            await_progress(ROLES, i == FAULTS_PER_ROUND);
    }

    shared->over = true;
    for (enum role role = 0; role < ROLES; role++)
        assert_int_equal(reap_client(role), 0);
    await_true(daemon_holds_nothing());
    forget_daemon();
    daemon_stop(&own);
}

static int map_shared_state(void **state)
{
    int fd;

    (void)state;
    snprintf(shared_path, sizeof(shared_path), "%s/shared", shared_daemon.folder);
    fd = open(shared_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, sizeof(*shared)) < 0)
        return -1;
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (shared == MAP_FAILED)
        return -1;
    snprintf(shared->socket, sizeof(shared->socket), "%s/current", shared_daemon.folder);
    snprintf(shared->module, sizeof(shared->module), "%s", build_path("kernels/testing.so"));
    return setenv(FAULT_INJECTION_VARIABLE, shared_path, 1);
}

static int report_and_clean_up(void **state)
{
    uint64_t receipts = 0;

    for (enum role role = 0; role < ROLES; role++) {
        receipts += shared->clients[role].receipts;
        if (clients[role] > 0 && kill(clients[role], SIGKILL) == 0)
            reap_client(role);
    }
    printf("%ju kills and stops, %ju failed calls injected, %ju receipts\n", (uintmax_t)faults,
           (uintmax_t)shared->injection.failures, (uintmax_t)receipts);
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
        cmocka_unit_test_setup_teardown(nothing_hangs_or_is_lost_doubled_or_leaked,
                                        map_shared_state, report_and_clean_up),
    };

    return run_on_cpu(tests, NULL);
}
