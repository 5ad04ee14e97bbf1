#include "tests/integration/session.h"

#include <stdio.h>
#include <unistd.h>

#include "proto/limits.h"

static struct session current;
struct session *const me = &current;

gpuarb_client *connect_to(const struct daemon *daemon, uint32_t flags)
{
    struct gpuarb_options options =
        GPUARB_INIT(gpuarb_options, .flags = flags, .socket = daemon->socket);
    gpuarb_client *client;

    assert_ok(gpuarb_connect(&options, &client));
    return client;
}

const char *module_path(const struct gpuarb_device *device, const char *name)
{
    if (backend_is("hip"))
        return build_path("kernels/%s.%.*s.co", name, (int)strcspn(device->architecture, ":"),
                          device->architecture);
    return build_path("kernels/%s.%s", name, backend_is("cuda") ? "ptx" : "so");
}

void session_open(struct session *session, const struct daemon *daemon, uint32_t flags)
{
    *session = (struct session){
        .client = connect_to(daemon, flags),
        .device.size = sizeof(session->device),
    };
    assert_ok(gpuarb_device_get(session->client, 0, &session->device));
    session->queue = open_queue(session, NULL);
    assert_ok(gpuarb_module_load_file(session->client, session->queue,
                                      module_path(&session->device, "testing"), &session->module));
    session->blockers =
        host_buffer(session, BLOCKERS * sizeof(struct blocker), &session->blocker_buffer);
    session->log = host_buffer(session, (1 + LOG_ENTRIES) * sizeof(uint32_t), &session->log_buffer);
}

void session_close(struct session *session)
{
    bool timed_out = false;

    for (unsigned i = 0; i < BLOCKERS; i++) {
        timed_out |= session->blockers[i].timed_out;
        release_blocker(session, i); /* a failed test must not block the next test */
    }
    gpuarb_disconnect(session->client);
    if (timed_out)
        fail_msg("a blocker was not released in time");
}

int session_setup(void **state)
{
    (void)state;
    session_open(me, &shared_daemon, 0);
    return 0;
}

int session_teardown(void **state)
{
    (void)state;
    session_close(me);
    return 0;
}

struct session connect_as(uid_t uid)
{
    struct session session = { 0 };
    int r;

    if (geteuid() != 0 || seteuid(uid) < 0)
        skip();
    r = gpuarb_connect(NULL, &session.client);
    assert_int_equal(seteuid(0), 0);
    assert_ok(r);
    session.queue = open_queue(&session, NULL);
    return session;
}

struct session connect_in_context(const char *context)
{
    const struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .context = context);
    struct session session = { 0 };

    assert_ok(gpuarb_connect(&options, &session.client));
    session.queue = open_queue(&session, NULL);
    return session;
}

int try_queue(gpuarb_client *client, const struct gpuarb_contract *contract)
{
    gpuarb_queue queue;

    return gpuarb_queue_open(client, contract, &queue, NULL);
}

gpuarb_queue open_queue(struct session *session, const struct gpuarb_contract *contract)
{
    gpuarb_queue queue;

    assert_ok(gpuarb_queue_open(session->client, contract, &queue, NULL));
    return queue;
}

gpuarb_buffer device_buffer(struct session *session, uint64_t bytes)
{
    gpuarb_buffer buffer;

    assert_ok(gpuarb_device_alloc(session->client, session->queue, bytes, &buffer));
    return buffer;
}

void *host_buffer(struct session *session, uint64_t bytes, gpuarb_buffer *buffer)
{
    void *data;

    assert_ok(gpuarb_host_alloc(session->client, session->queue, bytes, buffer, &data));
    return data;
}

gpuarb_job submit(struct session *session, gpuarb_queue queue, const struct gpuarb_step *steps,
                  size_t count, const struct gpuarb_job_options *options)
{
    gpuarb_job job;

    assert_ok(gpuarb_submit(session->client, queue, steps, count, options, &job));
    return job;
}

gpuarb_job submit_spins(struct session *session, gpuarb_queue queue, size_t count, int64_t each_ns)
{
    static struct gpuarb_step steps[STEPS_MAX];
    const struct gpuarb_step spin =
        GPUARB_LAUNCH(.kernel = "spin", .block = { 1 }, ARGS(VALUE(int64_t, each_ns)));

    for (size_t i = 0; i < count; i++)
        steps[i] = spin;
    return submit(session, queue, steps, count, NULL);
}

struct gpuarb_receipt expect(struct session *session, gpuarb_job job, enum gpuarb_outcome outcome)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };

    assert_ok(gpuarb_wait(session->client, job, TIMEOUT_NS, &receipt));
    if (receipt.outcome != outcome)
        fail_msg("job %ju is %s, not %s: %s", (uintmax_t)receipt.job,
                 gpuarb_outcome_name(receipt.outcome), gpuarb_outcome_name(outcome),
                 receipt.reason);
    if (outcome == GPUARB_OK || outcome == GPUARB_LATE)
        assert_int_equal(receipt.error, 0);
    else
        assert_true(receipt.error < 0 && receipt.reason[0]);
    return receipt;
}

struct gpuarb_receipt run(struct session *session, const struct gpuarb_step *steps, size_t count)
{
    return expect(session, submit(session, session->queue, steps, count, NULL), GPUARB_OK);
}

void expect_pending(struct session *session, gpuarb_job job)
{
    /* A round trip makes the library read every receipt that the daemon sent before the reply. */
    assert_true(gpuarb_queue_close(session->client, (gpuarb_queue){ 0 }) < 0);
    assert_refused(gpuarb_wait(session->client, job, 0, NULL), -ETIMEDOUT, "no receipt");
}

gpuarb_job start_blocker(struct session *session, gpuarb_queue queue, unsigned index)
{
    gpuarb_job job = submit(session, queue, STEPS(BLOCKER(session, index)), NULL);

    await_blocker(session, index);
    return job;
}

void await_blocker(struct session *session, unsigned index)
{
    await_true(session->blockers[index].begun);
}

void release_blocker(struct session *session, unsigned index)
{
    session->blockers[index].released = 1;
}

const char *log_text(const struct session *session)
{
    static char text[11 * LOG_ENTRIES + 1];
    int length = 0;

    text[0] = '\0';
    for (uint32_t i = 1; i <= MIN(session->log[0], LOG_ENTRIES); i++)
        length += snprintf(text + length, sizeof(text) - (size_t)length, "%s%u", length ? " " : "",
                           session->log[i]);
    return text;
}

void assert_iota(const uint32_t *data, uint32_t first, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (data[i] != first + i)
            fail_msg("word %zu is %u, not %zu", i, data[i], first + i);
}

void assert_working(struct session *session)
{
    gpuarb_buffer buffer;
    uint32_t *data = host_buffer(session, 100 * sizeof(*data), &buffer);

    run(session, STEPS(IOTA(buffer, 7, 100)));
    assert_iota(data, 7, 100);
    assert_ok(gpuarb_buffer_free(session->client, buffer));
}
