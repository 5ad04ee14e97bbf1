/* Helpers that take and end leases. They fail the test on any error. */
#pragma once

#include "tests/integration/raw.h"
#include "tests/integration/session.h"

#define LEASED(...) CONTRACT(.flags = GPUARB_LEASED, __VA_ARGS__)
#define LEASE(...) (&(struct gpuarb_lease_options)GPUARB_INIT(gpuarb_lease_options, __VA_ARGS__))

static inline gpuarb_job begin_lease(gpuarb_client *client, gpuarb_queue queue)
{
    gpuarb_job job;

    assert_ok(gpuarb_lease_begin(client, queue, NULL, TIMEOUT_NS, &job));
    return job;
}

/*
 * Begins a lease, and waits until the shared daemon has seen it and revoked other queues'
 * pregrants.
 */
static inline gpuarb_job begin_known_lease(gpuarb_client *client, gpuarb_queue queue)
{
    gpuarb_job job = begin_lease(client, queue);

    await_true(queue_status(&shared_daemon, queue)->pending ||
               queue_status(&shared_daemon, queue)->failed);
    return job;
}

static inline struct gpuarb_receipt end_lease(struct session *session, gpuarb_job job,
                                              enum gpuarb_outcome outcome)
{
    assert_ok(gpuarb_lease_end(session->client, job));
    return expect(session, job, outcome);
}

static inline void assert_held(gpuarb_client *client, gpuarb_queue queue)
{
    gpuarb_job job;

    assert_refused(gpuarb_lease_begin(client, queue, NULL, 0, &job), -ETIMEDOUT, "no grant");
}
