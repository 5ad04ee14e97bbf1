/*
 * Clients make random calls, valid or not, while they and their workers are killed at random.
 * $GPUARB_STRESS_SECONDS sets how long the test runs, and $GPUARB_STRESS_SEED seeds the choices.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

enum {
    CLIENTS = 4,
    ACTIONS = 150, /* calls per client, which also bounds its number of jobs */
    SLOTS = 3,     /* handles kept of each kind; any may be empty or stale */
    STEP_BYTES = 32,
};

static const char config[] =
    "{\"cpu\": {\"cus\": 4, \"devices\": 2}, \"worker_idle\": \"5ms\", \"release_threshold\": "
    "\"40MiB\", \"limits\": {\"jobs\": 100, \"device_memory\": \"200MiB\"}}";

static uint64_t seed;
static int64_t seconds;

static uint32_t pick(uint32_t limit)
{
    return (uint32_t)random_below(&seed, limit);
}

static bool one_in(uint32_t odds)
{
    return pick(odds) == 0;
}

/* The client processes. Any call may be refused, but each accepted job must end exactly once. */

static struct session self;
static gpuarb_queue queues[SLOTS];
static gpuarb_buffer buffers[SLOTS];
static gpuarb_module modules[SLOTS];
static gpuarb_prepared prepared[SLOTS];
static gpuarb_job latest;
static unsigned receipts_due;
static struct {
    bool pending;
    uint32_t tag; /* what the job logs when it starts, or 0 */
} jobs[ACTIONS + 1];

static gpuarb_queue any_queue(void)
{
    return one_in(2) ? self.queue : queues[pick(SLOTS)];
}

static unsigned times_appended(uint32_t tag)
{
    unsigned times = 0;

    for (uint32_t i = 1; i <= self.log[0]; i++)
        times += self.log[i] == tag;
    return times;
}

static void collect(int64_t timeout_ns)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    int r = gpuarb_wait(self.client, GPUARB_ANY_JOB, timeout_ns, &receipt);

    if (r == -ETIMEDOUT && timeout_ns < TIMEOUT_NS)
        return;
    assert_ok(r);
    assert_in_range(receipt.job, 1, ACTIONS);
    assert_true(jobs[receipt.job].pending);
    jobs[receipt.job].pending = false;
    receipts_due--;
    if (jobs[receipt.job].tag)
        assert_in_range(times_appended(jobs[receipt.job].tag), receipt.error == 0,
                        receipt.outcome != GPUARB_SKIPPED);
}

/*
 * Each step writes bytes that no other step touches, so any race on a buffer is the daemon's fault.
 */
static struct gpuarb_step any_step(void)
{
    static uint64_t offset;
    static const uint64_t spin_ns = 300 * USEC;
    static const struct gpuarb_arg spin_args[] = { GPUARB_VALUE(spin_ns) };
    const uint64_t own = offset += STEP_BYTES;
    const struct gpuarb_step steps[] = {
        NOOP,
        GPUARB_LAUNCH(.kernel = "spin", .block = { 1 }, .args = spin_args, .arg_count = 1),
        GPUARB_FILL(.to = buffers[pick(SLOTS)], .to_offset = own, .bytes = pick(STEP_BYTES)),
        GPUARB_COPY(.to = buffers[pick(SLOTS)], .to_offset = own, .from = buffers[pick(SLOTS)],
                    .bytes = STEP_BYTES),
        GPUARB_LAUNCH(.module = modules[pick(SLOTS)], .kernel = one_in(20) ? "fault" : "absent"),
    };

    return steps[pick(ARRAY_SIZE(steps))];
}

static void send_job(void)
{
    const gpuarb_job after = latest - pick(3);
    const struct gpuarb_job_options *options =
        OPTIONS(.flags = one_in(4) ? GPUARB_STEP_TIMES : 0, .priority = (int32_t)pick(3),
                .cus = one_in(4) ? pick(6) : 0, .deadline_ns = one_in(4) ? pick(2000) * USEC : 0,
                .after = &after, .after_count = one_in(4));
    uint32_t tag = one_in(3) ? 0 : (uint32_t)latest + 1;
    gpuarb_job job;
    int r = tag ? gpuarb_submit(self.client, any_queue(), STEPS(APPEND(&self, tag), any_step()),
                                options, &job)
                : gpuarb_start(self.client, prepared[pick(SLOTS)], options, &job);

    if (r < 0)
        return;
    assert_in_range(job, latest + 1, ACTIONS);
    jobs[job].pending = true;
    jobs[job].tag = tag;
    receipts_due++;
    latest = job;
}

static void replace_queue(gpuarb_queue *queue)
{
    gpuarb_queue_close(self.client, *queue);
    gpuarb_queue_open(self.client,
                      CONTRACT(.flags = pick(4), .device = one_in(8) ? "1" : "0", .cus = pick(6),
                               .priority = (int32_t)pick(3), .timeout_ns = one_in(40) ? USEC : 0),
                      queue, NULL);
}

static void replace_buffer(gpuarb_buffer *buffer)
{
    void *data;

    gpuarb_buffer_free(self.client, *buffer);
    if (one_in(2))
        gpuarb_host_alloc(self.client, any_queue(), pick(8000), buffer, &data);
    else
        gpuarb_device_alloc(self.client, any_queue(), one_in(4) ? pick(80) * MIB : pick(8000),
                            buffer);
}

static void replace_module(gpuarb_module *module)
{
    gpuarb_module_unload(self.client, *module);
    gpuarb_module_load_file(self.client, any_queue(),
                            one_in(4) ? shared_daemon.config : build_path("kernels/testing.so"),
                            module);
}

/* A job that writes goes on the in-order queue, since otherwise two starts of it would race. */
static void replace_prepared(gpuarb_prepared *job)
{
    const struct gpuarb_step step = any_step();

    gpuarb_prepared_free(self.client, *job);
    gpuarb_prepare(self.client, step.to.id ? self.queue : any_queue(), &step, 1, job);
}

static void act(void)
{
    switch (pick(16)) {
    case 0:
        replace_queue(&queues[pick(SLOTS)]);
        break;
    case 1:
    case 2:
        replace_buffer(&buffers[pick(SLOTS)]);
        break;
    case 3:
        replace_module(&modules[pick(SLOTS)]);
        break;
    case 4:
        replace_prepared(&prepared[pick(SLOTS)]);
        break;
    case 5:
        gpuarb_cancel(self.client, latest - pick(3));
        break;
    case 6:
        gpuarb_trim(self.client, any_queue(), 0);
        break;
    case 7:
        collect(pick(2) * MSEC);
        break;
    default:
        send_job();
    }
}

/* Connects and sets up. Each call is retried, since the worker may be killed meanwhile. */
static void set_up_client(void)
{
    void *log;

    self.client = connect_to(&shared_daemon, one_in(2) ? GPUARB_ISOLATED : 0);
    await_true(gpuarb_queue_open(self.client, NULL, &self.queue, NULL) == 0);
    await_true(gpuarb_module_load_file(self.client, self.queue, build_path("kernels/testing.so"),
                                       &self.module) == 0);
    await_true(gpuarb_host_alloc(self.client, self.queue, (1 + LOG_ENTRIES) * sizeof(uint32_t),
                                 &self.log_buffer, &log) == 0);
    self.log = log;
}

static pid_t start_client(void)
{
    uint64_t own_seed = random_below(&seed, UINT64_MAX);
    pid_t pid = fork_dependant(SIGKILL);

    if (pid > 0)
        return pid;
    setenv("CMOCKA_TEST_ABORT", "1", 1); /* a failed child must not run the remaining tests */
    signal(SIGABRT, SIG_DFL);
    seed = own_seed;
    set_up_client();
    for (int i = 0; i < ACTIONS; i++)
        act();
    while (receipts_due)
        collect(TIMEOUT_NS);
    assert_ok(gpuarb_trim(self.client, self.queue, 0));
    collect(0); /* fails on a surplus receipt */
    _exit(0);
}

/* The parent process, which kills clients and workers. */

static void kill_a_worker(void)
{
    const Gpuarb__Status *status = daemon_status(&shared_daemon);
    uint32_t pid = status->n_workers ? status->workers[pick((uint32_t)status->n_workers)]->pid : 0;

    if (pid)
        kill((pid_t)pid, SIGKILL);
}

static uint64_t number_from(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);

    return text ? strtoull(text, NULL, 0) : otherwise;
}

/*
 * Kills clients and workers until the given time. Returns how many clients survived to check their
 * receipts. The clients left in clients[] are still running.
 */
static unsigned kill_at_random(pid_t clients[CLIENTS], int64_t until)
{
    unsigned finished = 0;

    for (size_t i = 0; i < CLIENTS; i++)
        clients[i] = start_client();
    while (clock_now() < until) {
        pid_t *client = &clients[pick(CLIENTS)];
        int status;

        if (one_in(12))
            kill_a_worker();
        if (one_in(20))
            kill(*client, SIGKILL);
        if (waitpid(*client, &status, WNOHANG) == *client) {
            assert_true(status == 0 || WTERMSIG(status) == SIGKILL);
            finished += status == 0;
            *client = start_client();
        }
        sleep_until(clock_now() + 10 * MSEC);
    }
    return finished;
}

TEST(every_job_ends_once_and_nothing_is_left_behind)
{
    pid_t clients[CLIENTS];
    unsigned finished;

    finished = kill_at_random(clients, clock_now() + seconds * SEC);
    for (size_t i = 0; i < CLIENTS; i++) {
        int status = await_exit(clients[i]);

        assert_true(status == 0 || status == 128 + SIGKILL);
        finished += status == 0;
    }
    print_message("%u clients checked all of their receipts\n", finished);
    assert_true(finished > 0);
    await_true(daemon_status(&shared_daemon)->n_workers == 0);
}

TEST(the_daemon_stops_cleanly_at_any_moment)
{
    pid_t clients[CLIENTS];

    for (int64_t round = 0; round < seconds; round++) {
        kill_at_random(clients, clock_now() + pick(400) * MSEC);
        for (size_t i = 0; i < CLIENTS; i++)
            kill(clients[i], SIGSTOP); /* the client stays connected, and sees no errors */
        daemon_stop(&shared_daemon);
        for (size_t i = 0; i < CLIENTS; i++) {
            kill(clients[i], SIGKILL);
            await_exit(clients[i]);
        }
        daemon_start(&shared_daemon, config);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_job_ends_once_and_nothing_is_left_behind),
        cmocka_unit_test(the_daemon_stops_cleanly_at_any_moment),
    };

    seconds = (int64_t)number_from("GPUARB_STRESS_SECONDS", 3);
    seed = number_from("GPUARB_STRESS_SEED", 1);
    return run_on_cpu(tests, config);
}
