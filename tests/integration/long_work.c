/* Work that the daemon spreads over many turns of its loop must end as if it were done at once. */
#include <string.h>
#include <unistd.h>

#include "tests/integration/raw.h"
#include "tests/integration/session.h"

enum {
    MANY = 2000,
};

static uint64_t quota_used(const char *name)
{
    const Gpuarb__TenantStatus *tenant = daemon_status(&shared_daemon)->tenants[0];

    for (size_t i = 0; i < tenant->n_quotas; i++)
        if (strcmp(tenant->quotas[i]->name, name) == 0)
            return tenant->quotas[i]->used;
    fail_msg("there is no quota %s", name);
    return 0;
}

/* Each step fills one byte of the buffer with the low byte of its own index. */
static const struct gpuarb_step *fill_each_byte(gpuarb_buffer buffer)
{
    static struct gpuarb_step steps[MANY];

    for (size_t i = 0; i < MANY; i++)
        steps[i] = (struct gpuarb_step)GPUARB_FILL(.to = buffer, .to_offset = i, .bytes = 1,
                                                   .value = (uint8_t)i);
    return steps;
}

TEST(a_large_plan_runs_whole_and_before_the_next_job)
{
    gpuarb_buffer device = device_buffer(me, MANY), host;
    const uint8_t *bytes = host_buffer(me, MANY, &host);
    gpuarb_job job = submit(me, me->queue, fill_each_byte(device), MANY, NULL);

    run(me, STEPS(GPUARB_COPY(.to = host, .from = device, .bytes = MANY)));
    expect(me, job, GPUARB_OK);
    for (size_t i = 0; i < MANY; i++)
        assert_int_equal(bytes[i], (uint8_t)i);
}

TEST(a_large_plan_is_refused_for_its_last_step_and_leaves_nothing)
{
    gpuarb_buffer too_short = device_buffer(me, MANY - 1);
    uint64_t objects = quota_used("objects");
    gpuarb_prepared prepared;

    assert_refused(
        gpuarb_prepare(me->client, me->queue, fill_each_byte(too_short), MANY, &prepared), -ERANGE,
        "step 1999");
    assert_int_equal(quota_used("objects"), objects);
}

TEST(a_large_malformed_packet_closes_its_connection)
{
    static uint8_t packet[40 << 10];
    int socket = raw_greet(&shared_daemon);

    memset(packet, 0xff, sizeof(packet));
    raw_send_bytes(socket, packet, sizeof(packet), -1);
    assert_int_equal(raw_receive(socket)->error->code, EBADMSG);
    close(socket);
}

TEST(closing_a_long_queue_gives_every_job_its_receipt)
{
    gpuarb_queue queue = open_queue(me, NULL);
    gpuarb_job blocker = start_blocker(me, me->queue, 0), jobs[MANY];

    for (size_t i = 0; i < MANY; i++)
        jobs[i] = submit(me, queue, STEPS(NOOP), OPTIONS(AFTER(i ? jobs[i - 1] : blocker)));
    assert_ok(gpuarb_queue_close(me->client, queue));
    for (size_t i = 0; i < MANY; i++)
        expect(me, jobs[i], GPUARB_CANCELLED);
    release_blocker(me, 0);
    expect(me, blocker, GPUARB_OK);
}

TEST(a_client_that_leaves_with_many_objects_gives_them_all_back)
{
    static struct gpuarb_step steps[MANY];
    uint64_t objects = quota_used("objects"), queues = quota_used("queues");
    struct session other = { .client = connect_to(&shared_daemon, 0) };
    gpuarb_prepared prepared;

    for (int i = 0; i < 100; i++)
        other.queue = open_queue(&other, NULL);
    for (size_t i = 0; i < MANY; i++)
        steps[i] = (struct gpuarb_step)GPUARB_FILL(.to = device_buffer(&other, 1), .bytes = 1);
    assert_ok(gpuarb_prepare(other.client, other.queue, steps, MANY, &prepared));
    submit(&other, other.queue, steps, MANY, NULL);
    gpuarb_disconnect(other.client);
    await_true(quota_used("objects") <= objects && quota_used("queues") <= queues);
    assert_working(me);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(a_large_plan_runs_whole_and_before_the_next_job),
        SESSION_TEST(a_large_plan_is_refused_for_its_last_step_and_leaves_nothing),
        SESSION_TEST(a_large_malformed_packet_closes_its_connection),
        SESSION_TEST(closing_a_long_queue_gives_every_job_its_receipt),
        SESSION_TEST(a_client_that_leaves_with_many_objects_gives_them_all_back),
    };

    return run_on_cpu(tests, NULL);
}
