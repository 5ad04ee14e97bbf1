/* Tests when the daemon polls for a queue that has not asked for busy_poll, and on which CPUs. */
#include <glob.h>
#include <sched.h>
#include <unistd.h>

#include "base/cpus.h"
#include "base/pin.h"
#include "tests/integration/ctl.h"
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

enum {
    ROBOT_UID = 60001, /* may poll */
    GUEST_UID = 60002, /* may only raise its priority */
};

#define CONFIG(auto_poll)                                                                          \
    "{\"cpu\": {\"cus\": 4}, \"auto_poll\": " auto_poll ", \"rules\": ["                           \
    "{\"user\": \"60001\", \"max_priority\": 50, \"busy_poll\": true},"                            \
    "{\"user\": \"60002\", \"max_priority\": 50}]}"

static bool is_polled_after_a_job(struct session *session, gpuarb_queue queue)
{
    expect(session, submit(session, queue, STEPS(NOOP), NULL), GPUARB_OK);
    return queue_status(&shared_daemon, queue)->polled;
}

static int64_t cpu_time_of(pid_t pid)
{
    struct timespec used;
    clockid_t clock;

    assert_int_equal(clock_getcpuclockid(pid, &clock), 0);
    assert_int_equal(clock_gettime(clock, &used), 0);
    return used.tv_sec * SEC + used.tv_nsec;
}

/* Whether the daemon and the worker use no CPU, for longer than a polling thread ever backs off. */
static bool daemon_and_worker_are_idle(void)
{
    pid_t worker = (pid_t)worker_status(&shared_daemon, me->queue)->pid;
    int64_t before;

    sleep_until(clock_now() + 10 * MSEC);
    before = cpu_time_of(shared_daemon.pid) + cpu_time_of(worker);
    sleep_until(clock_now() + 600 * MSEC);
    return cpu_time_of(shared_daemon.pid) + cpu_time_of(worker) - before < MSEC;
}

/* Starts a low-priority blocker on one CU, which leaves the other CUs free. */
static gpuarb_job start_lower_work(void)
{
    return start_blocker(me, open_queue(me, CONTRACT(.priority = -10, .cus = 1)), 0);
}

static void end_lower_work(gpuarb_job job)
{
    release_blocker(me, 0);
    expect(me, job, GPUARB_OK);
}

TEST(an_urgent_queue_is_polled_beside_lower_work_and_for_a_while_after)
{
    gpuarb_queue urgent = open_queue(me, CONTRACT(.priority = 50));
    gpuarb_job lower;

    assert_false(is_polled_after_a_job(me, urgent));
    lower = start_lower_work();
    assert_false(is_polled_after_a_job(me, me->queue));
    await_true(is_polled_after_a_job(me, urgent));
    end_lower_work(lower);
    await_true(!is_polled_after_a_job(me, urgent));
    await_true(daemon_and_worker_are_idle());
}

TEST(a_queue_may_close_or_change_while_it_is_polled)
{
    gpuarb_queue brief = open_queue(me, CONTRACT(.priority = 50));
    gpuarb_queue kept = open_queue(me, CONTRACT(.name = "kept", .priority = 50));
    gpuarb_job lower = start_lower_work();

    await_true(is_polled_after_a_job(me, brief));
    assert_ok(gpuarb_queue_close(me->client, brief));
    await_true(is_polled_after_a_job(me, kept));
    CTL(0, "set", "kept", "--busy-poll", "--json");
    assert_true(cJSON_IsTrue(value_at("queue.polled")));
    CTL(0, "set", "kept", "--no-busy-poll");
    end_lower_work(lower);
    await_true(!queue_status(&shared_daemon, kept)->polled);
    await_true(daemon_and_worker_are_idle());
}

TEST(auto_poll_needs_the_rule_that_busy_poll_needs)
{
    struct session robot = connect_as(ROBOT_UID), guest = connect_as(GUEST_UID);
    gpuarb_queue allowed = open_queue(&robot, CONTRACT(.priority = 50));
    gpuarb_job lower = start_lower_work();

    assert_false(is_polled_after_a_job(&guest, open_queue(&guest, CONTRACT(.priority = 50))));
    await_true(is_polled_after_a_job(&robot, allowed));
    end_lower_work(lower);
    gpuarb_disconnect(robot.client);
    gpuarb_disconnect(guest.client);
}

TEST(the_configuration_can_forbid_auto_poll)
{
    gpuarb_job lower = start_lower_work();

    rewrite_config(&shared_daemon, CONFIG("false"));
    CTL(0, "reload");
    assert_false(is_polled_after_a_job(me, open_queue(me, CONTRACT(.priority = 50))));
    end_lower_work(lower);
}

/* Returns the only CPU on which the thread may run, or NO_CPU if it may run on several. */
static int pinned_cpu_of(pid_t thread)
{
    cpu_set_t allowed;
    int cpu = 0;

    assert_int_equal(sched_getaffinity(thread, sizeof(allowed), &allowed), 0);
    while (!CPU_ISSET((size_t)cpu, &allowed))
        cpu++;
    return CPU_COUNT(&allowed) == 1 ? cpu : NO_CPU;
}

static bool shares_the_daemons_cpu(pid_t worker)
{
    int cpu = pinned_cpu_of(shared_daemon.pid);

    return cpu != NO_CPU && pinned_cpu_of(worker) == cpu;
}

static void assert_later_threads_are_unpinned(pid_t pid)
{
    char pattern[64];
    glob_t threads;

    snprintf(pattern, sizeof(pattern), "/proc/%d/task/*", pid);
    assert_int_equal(glob(pattern, 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        pid_t thread = (pid_t)strtol(strrchr(threads.gl_pathv[i], '/') + 1, NULL, 10);

        if (thread != pid)
            assert_int_equal(pinned_cpu_of(thread), NO_CPU);
    }
    globfree(&threads);
}

TEST(the_daemon_and_a_worker_poll_on_one_cpu_and_nothing_inherits_that)
{
    gpuarb_queue urgent = open_queue(me, CONTRACT(.name = "urgent", .priority = 50));
    pid_t worker = (pid_t)worker_status(&shared_daemon, urgent)->pid;
    gpuarb_job lower = start_lower_work();
    int64_t give_up_ns = clock_now() + 2 * SEC;
    struct session robot;

    while (usable_cpus() < 2 || !shares_the_daemons_cpu(worker)) {
        if (clock_now() > give_up_ns) {
            end_lower_work(lower);
            skip(); /* sharing needs a CPU with time to spare */
        }
        expect(me, submit(me, urgent, STEPS(NOOP), NULL), GPUARB_OK);
        sleep_until(clock_now() + 50 * MSEC);
    }
    CTL(0, "reload");
    assert_later_threads_are_unpinned(shared_daemon.pid);
    robot = connect_as(ROBOT_UID);
    assert_later_threads_are_unpinned((pid_t)worker_status(&shared_daemon, robot.queue)->pid);
    gpuarb_disconnect(robot.client);

    CTL(0, "set", "urgent", "--busy-poll");
    await_true(pinned_cpu_of(worker) == NO_CPU);

    end_lower_work(lower);
    assert_ok(gpuarb_queue_close(me->client, urgent));
    await_true(pinned_cpu_of(shared_daemon.pid) == NO_CPU && pinned_cpu_of(worker) == NO_CPU);
}

TEST(a_worker_with_a_busy_polled_queue_keeps_its_own_cpu)
{
    gpuarb_queue polled = open_queue(me, CONTRACT(.flags = GPUARB_BUSY_POLL));
    pid_t worker = (pid_t)worker_status(&shared_daemon, polled)->pid;

    if (usable_cpus() < 2)
        skip();
    for (int64_t until = clock_now() + 200 * MSEC; clock_now() < until;) {
        assert_int_equal(pinned_cpu_of(worker), NO_CPU);
        sleep_until(clock_now() + 10 * MSEC);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(an_urgent_queue_is_polled_beside_lower_work_and_for_a_while_after),
        SESSION_TEST(a_queue_may_close_or_change_while_it_is_polled),
        SESSION_TEST(auto_poll_needs_the_rule_that_busy_poll_needs),
        SESSION_TEST(the_configuration_can_forbid_auto_poll),
        SESSION_TEST(the_daemon_and_a_worker_poll_on_one_cpu_and_nothing_inherits_that),
        SESSION_TEST(a_worker_with_a_busy_polled_queue_keeps_its_own_cpu),
    };

    return run_on_cpu(tests, CONFIG("true"));
}
