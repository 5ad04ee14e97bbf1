/*
 * Tests the kernel module with the real daemon. This loads the module, so it runs only in the
 * guest.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernel-module-shim/uapi.h"
#include "tests/integration/ctl.h"
#include "tests/integration/raw.h"
#include "tests/integration/session.h"
#include "tests/vm/program.h"

#define CONTROL_PATH "/dev/gpuarb_shim"
#define LONG_TIMEOUT_MS "600000" /* emulation can make any daemon look stopped */

enum {
    USER = 60001,
    ROBOT = 60002,
    BARRED = 60003,
};

/* Locks 0 and 3 each stand for all of device 0. Locks 1 and 2 are the halves of device 1. */
#define CONFIG(timeout)                                                                            \
    "{\"cpu\": {\"devices\": 2, \"cus\": 4}, \"default_timeout\": \"" timeout "\","                \
    " \"stop_timeout\": \"10min\", \"locks\": [{}, {\"device\": \"1\", \"cu_mask\": \"0-1\"},"     \
    "  {\"device\": \"1\", \"cu_mask\": \"2-3\"}],"                                                \
    " \"rules\": [{\"user\": 60002, \"tenant\": \"robot\"},"                                       \
    "  {\"user\": 60003, \"limits\": {\"queues\": 0}}]}"

static struct daemon arbiter;

static int run_tool(const char *tool, const char *argument)
{
    RUN(&printed, tool, argument);
    return printed.status;
}

static void set_module_timeout(const char *milliseconds)
{
    int fd = open("/sys/module/gpuarb_shim/parameters/patience_ms", O_WRONLY | O_CLOEXEC);

    assert_true(dprintf(fd, "%s", milliseconds) > 0);
    close(fd);
}

static void load_module(void)
{
    assert_int_equal(run_tool("insmod", build_path("gpuarb_shim.ko")), 0);
    set_module_timeout(LONG_TIMEOUT_MS);
}

static void start_arbiter(const char *config)
{
    daemon_start(&arbiter, config);
    setenv("GPUARB_SOCKET", arbiter.socket, 1);
    await_true(times_logged(&arbiter, "serving the kernel module's locks") > 0);
}

static int set_up(void **state)
{
    (void)state;
    if (!arbiter.pid)
        start_arbiter(CONFIG("10min"));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    kill_all_programs();
    if (arbiter.pid)
        await_true(daemon_status(&arbiter)->n_queues == 0);
    return 0;
}

/* Returns the program's first queue, or NULL. */
static const Gpuarb__QueueStatus *queue_of(const struct program *program)
{
    const Gpuarb__Status *status = daemon_status(&arbiter);

    for (size_t i = 0; i < status->n_queues; i++)
        if (status->queues[i]->pid == (uint32_t)program->pid)
            return status->queues[i];
    return NULL;
}

static bool has_a_lease(const struct program *program)
{
    const Gpuarb__QueueStatus *queue = queue_of(program);

    return queue && queue->pending;
}

static struct program start_holder(uint32_t lock)
{
    struct program program = start_program(USER);

    assert_int_equal(call(&program, ACQUIRE, lock), 0);
    return program;
}

/* Requires that the daemon knows of the program's request, and that its ioctl is still blocked. */
static void assert_waiting(const struct program *program)
{
    await_true(has_a_lease(program) && is_blocked_in(program, ACQUIRE));
    assert_false(has_result(program));
}

static struct program start_waiter(uint32_t lock, uint64_t deadline_ns)
{
    struct program program = start_program(USER);

    assert_int_equal(call(&program, SET_DEADLINE, deadline_ns), 0);
    order(&program, ACQUIRE, lock);
    assert_waiting(&program);
    return program;
}

/*
 * The first program holds lock 0 and the others wait. Checks that they get it in the order given.
 */
static void assert_served_in_order(const struct program *const *programs, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        for (size_t later = i; later < count; later++)
            assert_waiting(programs[later]);
        assert_int_equal(call(programs[i - 1], RELEASE, 0), 0);
        assert_int_equal(result_of(programs[i]), 0);
    }
}

TEST(waiters_go_by_deadline_and_then_by_arrival)
{
    struct program holder = start_holder(0), first = start_waiter(0, 0);
    struct program late = start_waiter(0, 600 * SEC), second = start_waiter(0, 0);
    struct program soon = start_waiter(0, 200 * SEC), missed = start_waiter(0, 1);
    const struct program *line[] = { &holder, &missed, &soon, &late, &first, &second };

    assert_served_in_order(line, ARRAY_SIZE(line));
}

TEST(a_new_deadline_moves_a_waiter)
{
    struct program holder = start_holder(0), early = start_waiter(0, 400 * SEC);
    struct program hurried = start_waiter(0, 800 * SEC);
    const struct program *line[] = { &holder, &hurried, &early };

    assert_int_equal(call(&hurried, SET_DEADLINE, 100 * SEC), 0);
    await_true(queue_of(&hurried)->cancelled == 1);
    assert_served_in_order(line, ARRAY_SIZE(line));
}

TEST(acquires_nest_and_any_thread_may_release)
{
    struct program holder = start_holder(0), waiter = start_waiter(0, 0);

    assert_int_equal(call(&holder, ACQUIRE, 0), 0);
    assert_int_equal(call(&holder, RELEASE, 0), 0);
    assert_waiting(&waiter);
    assert_int_equal(call(&holder, RELEASE, 0), 0);
    assert_int_equal(result_of(&waiter), 0);
    assert_int_equal(call(&holder, RELEASE, 0), -EINVAL);
}

TEST(locks_exclude_each_other_only_where_they_stand_for_the_same_cus)
{
    struct program holder = start_holder(0), waiter = start_waiter(3, 0);

    start_holder(1);
    start_holder(2);
    start_waiter(2, 0);
    assert_int_equal(call(&holder, ACQUIRE, 3), 0);
    assert_int_equal(call(&holder, RELEASE, 0), 0);
    assert_waiting(&waiter);
    assert_int_equal(call(&holder, RELEASE, 3), 0);
    assert_int_equal(result_of(&waiter), 0);
}

TEST(a_lock_waits_for_a_hosted_job_of_higher_priority)
{
    struct program waiter = start_program(USER);
    struct session session;

    session_open(&session, &arbiter, 0);
    start_blocker(&session, open_queue(&session, CONTRACT(.priority = 10)), 0);
    order(&waiter, ACQUIRE, 0);
    assert_waiting(&waiter);
    release_blocker(&session, 0);
    assert_int_equal(result_of(&waiter), 0);
    assert_int_equal(call(&waiter, RELEASE, 0), 0);
    session_close(&session);
}

TEST(a_reservation_overtakes_a_holder_but_the_next_waiter_does_not)
{
    struct program holder = start_holder(0), waiter = start_waiter(0, SEC);
    struct session session;
    gpuarb_queue reserved;

    session_open(&session, &arbiter, 0);
    reserved = open_queue(&session, CONTRACT(.period_ns = SEC, .budget_ns = 100 * MSEC));
    assert_ok(gpuarb_wait(session.client, submit(&session, reserved, STEPS(NOOP), NULL), TIMEOUT_NS,
                          NULL));
    assert_served_in_order((const struct program *[]){ &holder, &waiter }, 2);
    assert_int_equal(call(&waiter, RELEASE, 0), 0);
    session_close(&session);
}

TEST(each_caller_is_under_its_own_tenants_policy)
{
    struct program robot = start_program(ROBOT), barred = start_program(BARRED), waiter;
    char id[24];

    assert_int_equal(call(&robot, ACQUIRE, 0), 0);
    assert_string_equal(queue_of(&robot)->tenant, "robot");
    assert_int_equal(call(&barred, ACQUIRE, 1), -EDQUOT);
    assert_int_equal(call(&barred, RELEASE, 1), -EINVAL);

    waiter = start_waiter(0, 0);
    assert_string_equal(queue_of(&waiter)->tenant, "uid:60001");
    snprintf(id, sizeof(id), "%ju", (uintmax_t)queue_of(&waiter)->granted->queue);
    CTL(0, "cancel", id);
    assert_int_equal(result_of(&waiter), -ECANCELED);
}

TEST(a_signal_ends_a_wait)
{
    struct program holder = start_holder(0), interrupted = start_waiter(0, 100 * SEC);
    struct program killed = start_waiter(0, 100 * SEC), last = start_waiter(0, 0);

    assert_int_equal(kill(interrupted.pid, SIGUSR1), 0);
    assert_int_equal(result_of(&interrupted), -EINTR);
    assert_int_equal(call(&interrupted, RELEASE, 0), -EINVAL);
    kill_program(&killed);
    assert_int_equal(call(&holder, RELEASE, 0), 0);
    assert_int_equal(result_of(&last), 0);
}

TEST(a_killed_holder_lets_go_though_its_child_keeps_the_device_open)
{
    struct program holder = start_holder(0), waiter = start_waiter(0, 0);

    assert_int_equal(call(&holder, ACQUIRE, 0), 0);
    assert_int_equal(call(&holder, FORK, 0), 0);
    kill_program(&holder);
    assert_int_equal(result_of(&waiter), 0);
}

TEST(a_holder_holds_others_while_it_runs_and_not_once_it_is_stopped)
{
    struct program holder = start_holder(0), waiter = start_waiter(0, SEC);

    sleep_until(clock_now() + 3 * SILENCE_NS / 2);
    assert_waiting(&waiter);
    freeze(holder.pid);
    assert_int_equal(result_of(&waiter), 0);
    assert_int_equal(kill(holder.pid, SIGCONT), 0);
    assert_int_equal(call(&holder, RELEASE, 0), 0);
}

enum {
    RACERS = 4,
    ROUNDS = 100,
};

static _Noreturn void race(volatile uint32_t *count, uint64_t deadline_ns)
{
    int fd = open(LOCKS_PATH, O_RDWR);
    uint32_t lock = 0;

    for (int round = 0; round < ROUNDS; round++) {
        uint32_t seen;

        if (ioctl(fd, SET_DEADLINE, &deadline_ns) < 0 || ioctl(fd, ACQUIRE, &lock) < 0)
            _exit(EXIT_FAILURE);
        seen = *count;
        sleep_until(clock_now() + 100 * USEC);
        *count = seen + 1;
        if (ioctl(fd, RELEASE, &lock) < 0)
            _exit(EXIT_FAILURE);
    }
    _exit(EXIT_SUCCESS);
}

TEST(no_two_processes_hold_a_lock_at_once)
{
    uint32_t *count =
        mmap(NULL, sizeof(*count), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t racers[RACERS];

    assert_ptr_not_equal(count, MAP_FAILED);
    for (unsigned i = 0; i < RACERS; i++) {
        racers[i] = fork();
        if (racers[i] == 0)
            race(count, i * MSEC);
    }
    for (unsigned i = 0; i < RACERS; i++)
        assert_int_equal(await_exit(racers[i]), EXIT_SUCCESS);
    assert_int_equal(*count, RACERS * ROUNDS);
}

static struct program start_at_barrier(int32_t count)
{
    struct program program = start_program(USER);

    order(&program, BARRIER, (uint64_t)count);
    await_true(is_blocked_in(&program, BARRIER));
    return program;
}

TEST(the_barrier_opens_for_all_or_fails_for_all)
{
    struct program one = start_at_barrier(3), two = start_at_barrier(3), three = start_program(0);

    assert_int_equal(call(&three, BARRIER, 3), 0);
    assert_int_equal(result_of(&one), 0);
    assert_int_equal(result_of(&two), 0);

    one = start_at_barrier(3);
    assert_int_equal(call(&three, BARRIER, 2), -EINVAL);
    assert_int_equal(result_of(&one), -EINTR);

    one = start_at_barrier(3);
    two = start_at_barrier(3);
    assert_int_equal(kill(two.pid, SIGUSR1), 0);
    assert_int_equal(result_of(&one), -EINTR);
    assert_int_equal(result_of(&two), -EINTR);
}

static int error_of(long result)
{
    return result < 0 ? errno : 0;
}

TEST(bad_arguments_are_refused)
{
    static const unsigned long requests[] = { ACQUIRE, RELEASE, SET_DEADLINE, BARRIER };
    struct program program = start_program(USER);
    int fd = open(LOCKS_PATH, O_RDWR | O_CLOEXEC);

    for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
        assert_int_equal(error_of(ioctl(fd, requests[i], NULL)), EFAULT);
    close(fd);
    assert_int_equal(call(&program, ACQUIRE, 4), -EINVAL);
    assert_int_equal(call(&program, RELEASE, UINT32_MAX), -EINVAL);
    assert_int_equal(call(&program, SET_DEADLINE, INT64_MAX), -EINVAL);
    assert_int_equal(call(&program, SET_DEADLINE, UINT64_MAX), -EINVAL);
    assert_int_equal(call(&program, BARRIER, 1), -EINVAL);
    assert_int_equal(call(&program, BARRIER, UINT32_MAX), -EINVAL);
    assert_int_equal(call(&program, 0x400468ae, 0), -EINVAL);
    assert_int_equal(call(&program, SHIM_IS_RUNNING, 0), -EINVAL);

    assert_int_equal(call(&program, SET_DEADLINE, INT64_MAX / 2), 0);
    assert_int_equal(call(&program, ACQUIRE, 0), 0);
}

TEST(only_one_daemon_opens_the_control_side_and_it_must_make_sense)
{
    struct shim_answer answer = { .ticket = 1, .result = 1 };
    int fd;

    assert_int_equal(error_of(open(CONTROL_PATH, O_RDWR)), EBUSY);
    daemon_stop(&arbiter);
    assert_int_equal(seteuid(USER), 0);
    assert_int_equal(error_of(open(CONTROL_PATH, O_RDWR)), EACCES);
    assert_int_equal(seteuid(0), 0);

    fd = open(CONTROL_PATH, O_RDWR);
    assert_int_equal(error_of(write(fd, &answer, sizeof(answer))), EINVAL);
    assert_int_equal(error_of(write(fd, &answer, 1)), EINVAL);
    assert_int_equal(error_of(read(fd, &answer, sizeof(answer))), EINVAL);
    close(fd);
}

TEST(a_killed_daemon_frees_the_waiters_and_the_next_learns_who_holds)
{
    struct program holder = start_holder(0), waiter = start_waiter(0, 0);

    daemon_kill(&arbiter);
    assert_int_equal(result_of(&waiter), 0);
    assert_int_equal(call(&waiter, RELEASE, 0), 0);
    assert_int_equal(call(&waiter, ACQUIRE, 0), 0);
    assert_int_equal(call(&waiter, RELEASE, 0), 0);

    start_arbiter(CONFIG("10min"));
    await_true(has_a_lease(&holder));
    order(&waiter, ACQUIRE, 0);
    assert_served_in_order((const struct program *[]){ &holder, &waiter }, 2);
}

TEST(a_stopped_daemon_keeps_nobody_waiting)
{
    struct program waiter;

    start_holder(0);
    set_module_timeout("1000");
    waiter = start_program(USER);
    freeze(arbiter.pid);
    assert_int_equal(call(&waiter, ACQUIRE, 0), 0);
    assert_int_equal(kill(arbiter.pid, SIGCONT), 0);
    set_module_timeout(LONG_TIMEOUT_MS);
}

TEST(a_draining_daemon_serves_its_waiters_and_lets_newcomers_pass)
{
    struct program holder = start_holder(0), waiter = start_waiter(0, 0);

    assert_int_equal(kill(arbiter.pid, SIGTERM), 0);
    await_true(access(arbiter.socket, F_OK) < 0);
    start_holder(0);
    assert_int_equal(call(&holder, RELEASE, 0), 0);
    assert_int_equal(result_of(&waiter), 0);
    assert_int_equal(call(&waiter, RELEASE, 0), 0);
    daemon_await_stop(&arbiter);
}

TEST(a_holder_past_its_timeout_holds_others_no_longer)
{
    struct program holder;

    start_arbiter(CONFIG("200ms"));
    holder = start_holder(0);
    start_holder(0);
    assert_int_equal(queue_of(&holder)->failed, 1);
    assert_int_equal(call(&holder, RELEASE, 0), 0);
}

TEST(the_module_unloads_only_when_unused_and_a_running_daemon_finds_it_again)
{
    struct program holder = start_holder(0);

    daemon_stop(&arbiter);
    assert_int_not_equal(run_tool("rmmod", "gpuarb_shim"), 0);
    kill_program(&holder);
    assert_int_equal(run_tool("rmmod", "gpuarb_shim"), 0);
    assert_int_equal(error_of(access(LOCKS_PATH, F_OK)), ENOENT);

    daemon_start(&arbiter, CONFIG("10min"));
    load_module();
    await_true(times_logged(&arbiter, "serving the kernel module's locks") > 0);
    holder = start_holder(0);
    assert_true(has_a_lease(&holder));
    daemon_stop(&arbiter);
    kill_program(&holder);
    assert_int_equal(run_tool("rmmod", "gpuarb_shim"), 0);
}

static int set_up_guest(void **state)
{
    (void)state;
    if (access("/judge", X_OK) < 0)
        fail_msg("this runs only in the guest of make check-vm");
    load_module();
    return 0;
}

#define WITH_DAEMON(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_DAEMON(waiters_go_by_deadline_and_then_by_arrival),
        WITH_DAEMON(a_new_deadline_moves_a_waiter),
        WITH_DAEMON(acquires_nest_and_any_thread_may_release),
        WITH_DAEMON(locks_exclude_each_other_only_where_they_stand_for_the_same_cus),
        WITH_DAEMON(a_lock_waits_for_a_hosted_job_of_higher_priority),
        WITH_DAEMON(a_reservation_overtakes_a_holder_but_the_next_waiter_does_not),
        WITH_DAEMON(each_caller_is_under_its_own_tenants_policy),
        WITH_DAEMON(a_signal_ends_a_wait),
        WITH_DAEMON(a_killed_holder_lets_go_though_its_child_keeps_the_device_open),
        WITH_DAEMON(a_holder_holds_others_while_it_runs_and_not_once_it_is_stopped),
        WITH_DAEMON(no_two_processes_hold_a_lock_at_once),
        WITH_DAEMON(the_barrier_opens_for_all_or_fails_for_all),
        WITH_DAEMON(bad_arguments_are_refused),
        WITH_DAEMON(only_one_daemon_opens_the_control_side_and_it_must_make_sense),
        WITH_DAEMON(a_killed_daemon_frees_the_waiters_and_the_next_learns_who_holds),
        WITH_DAEMON(a_stopped_daemon_keeps_nobody_waiting),
        WITH_DAEMON(a_draining_daemon_serves_its_waiters_and_lets_newcomers_pass),
        cmocka_unit_test_teardown(a_holder_past_its_timeout_holds_others_no_longer, tear_down),
        WITH_DAEMON(the_module_unloads_only_when_unused_and_a_running_daemon_finds_it_again),
    };

    return cmocka_run_group_tests(tests, set_up_guest, NULL);
}
