/* Tests the Adjust request, sent over another connection than the one that opened the queue. */
#include <unistd.h>

#include "tests/integration/raw.h"
#include "tests/integration/session.h"

enum {
    GUEST_UID = 60002,
};

#define BY_ID(handle) .which_case = GPUARB__ADJUST__WHICH_QUEUE, .queue = (handle).id
#define BY_NAME(text) .which_case = GPUARB__ADJUST__WHICH_NAME, .name = (text)
#define PAUSE .action_case = GPUARB__ADJUST__ACTION_PAUSE, .pause = EMPTY
#define RESUME .action_case = GPUARB__ADJUST__ACTION_RESUME, .resume = EMPTY
#define CANCEL .action_case = GPUARB__ADJUST__ACTION_CANCEL, .cancel = EMPTY
#define TERMS(...) MESSAGE(Contract, contract, __VA_ARGS__)
#define SET(terms, ...)                                                                            \
    .action_case = GPUARB__ADJUST__ACTION_SET,                                                     \
    .set = MESSAGE(Amendment, amendment, .contract = (terms), .fields = (char *[]){ __VA_ARGS__ }, \
                   .n_fields = sizeof((char *[]){ __VA_ARGS__ }) / sizeof(char *))
#define ADJUST(...) MESSAGE(Adjust, adjust, __VA_ARGS__)

static const Gpuarb__Reply *ask_as(uid_t uid, Gpuarb__Adjust *adjust)
{
    uid_t own = geteuid();
    const Gpuarb__Reply *reply;
    int socket;

    assert_int_equal(seteuid(uid), 0);
    socket = raw_greet(&shared_daemon);
    assert_int_equal(seteuid(own), 0);
    reply = raw_call(socket, &REQUEST(ADJUST, adjust, adjust), -1);
    close(socket);
    return reply;
}

static const Gpuarb__Adjusted *granted_to(uid_t uid, Gpuarb__Adjust *adjust)
{
    const Gpuarb__Reply *reply = ask_as(uid, adjust);

    if (reply->body_case == GPUARB__REPLY__BODY_ERROR)
        fail_msg("refused: %s", reply->error->reason);
    assert_int_equal(reply->body_case, GPUARB__REPLY__BODY_ADJUSTED);
    return reply->adjusted;
}

static void refused_to(uid_t uid, Gpuarb__Adjust *adjust, int code, const char *words)
{
    const Gpuarb__Reply *reply = ask_as(uid, adjust);

    assert_int_equal(reply->body_case, GPUARB__REPLY__BODY_ERROR);
    assert_contains(reply->error->reason, words);
    assert_int_equal(reply->error->code, code);
}

#define granted(...) granted_to(geteuid(), ADJUST(__VA_ARGS__))
#define refused(code, words, ...) refused_to(geteuid(), ADJUST(__VA_ARGS__), code, words)

TEST(set_changes_only_the_fields_that_it_names)
{
    gpuarb_queue queue = open_queue(me, CONTRACT(.name = "q", .priority = 3, .cus = 2, .cap = 50));
    const Gpuarb__QueueStatus *status =
        granted(BY_NAME("q"), SET(TERMS(.priority = 9, .weight = 7), "weight", "cap"))->queue;

    assert_int_equal(status->granted->queue, queue.id);
    assert_string_equal(status->asked->name, "q");
    assert_int_equal(status->asked->priority, 3);
    assert_int_equal(status->asked->cus, 2);
    assert_int_equal(status->asked->weight, 7);
    assert_int_equal(status->asked->cap, 0);
    assert_int_equal(status->asked->timeout_ns, 0);
    assert_int_equal(status->granted->timeout_ns, 10 * SEC);
}

TEST(every_amendable_field_can_be_set)
{
    Gpuarb__CuMask *mask = MESSAGE(CuMask, cu_mask, .words = (uint64_t[]){ 6 }, .n_words = 1);
    Gpuarb__Contract *all =
        TERMS(.priority = -4, .deadline_ns = 5 * SEC, .on_late = GPUARB__ON_LATE__ON_LATE_SKIP,
              .cu_mask = mask, .busy_poll = true, .timeout_ns = 6 * SEC, .period_ns = 7 * SEC,
              .budget_ns = SEC, .weight = 8, .cap = 90, .exclusive = true);
    const Gpuarb__Contract *asked =
        granted(BY_ID(me->queue),
                SET(all, "priority", "deadline_ns", "on_late", "cu_mask", "busy_poll", "timeout_ns",
                    "period_ns", "budget_ns", "weight", "cap", "exclusive"))
            ->queue->asked;
    uint8_t expected[256], seen[sizeof(expected)];

    all->name = asked->name;
    assert_int_equal(gpuarb__contract__pack(asked, seen), gpuarb__contract__pack(all, expected));
    assert_memory_equal(seen, expected, gpuarb__contract__get_packed_size(all));
    assert_int_equal(run(me, STEPS(NOOP)).cu_mask.words[0], 6);

    asked = granted(BY_ID(me->queue),
                    SET(TERMS(.cus = 1, .overlap = true), "cus", "cu_mask", "overlap", "budget_ns"))
                ->queue->asked;
    assert_true(asked->cus == 1 && !asked->cu_mask && asked->overlap);
}

TEST(a_pending_job_follows_a_new_priority)
{
    gpuarb_job blocker = start_blocker(me, open_queue(me, CONTRACT(.priority = 10)), 0);
    gpuarb_job job = submit(me, me->queue, STEPS(NOOP), NULL);

    expect_pending(me, job);
    granted(BY_ID(me->queue), SET(TERMS(.priority = 20), "priority"));
    expect(me, job, GPUARB_OK);
    expect_pending(me, blocker);
}

TEST(a_refused_amendment_changes_nothing)
{
    gpuarb_queue queue = open_queue(me, CONTRACT(.period_ns = SEC, .budget_ns = 600 * MSEC));

    refused(EBUSY, "would fit", BY_ID(queue),
            SET(TERMS(.priority = 5, .budget_ns = SEC), "priority", "budget_ns"));
    refused(EINVAL, "name cannot change", BY_ID(queue), SET(TERMS(.name = "x"), "name"));
    refused(EINVAL, "device cannot change", BY_ID(queue), SET(NULL, "device"));
    refused(EINVAL, "out_of_order cannot change", BY_ID(queue), SET(NULL, "out_of_order"));
    refused(EINVAL, "no field \"speed\"", BY_ID(queue), SET(NULL, "budget_ns", "speed"));
    refused(ERANGE, "timeout", BY_ID(queue), SET(TERMS(.timeout_ns = INT64_MAX), "timeout_ns"));
    refused(EINVAL, "names no field", BY_ID(queue), .action_case = GPUARB__ADJUST__ACTION_SET,
            .set = MESSAGE(Amendment, amendment, .n_fields = 0));
    refused(EINVAL, "give one of", BY_ID(queue));

    assert_int_equal(queue_status(&shared_daemon, queue)->asked->priority, 0);
    assert_refused(try_queue(me->client, CONTRACT(.period_ns = SEC, .budget_ns = 600 * MSEC)),
                   -EBUSY, "would fit");
    granted(BY_ID(queue), SET(TERMS(.budget_ns = 900 * MSEC), "budget_ns"));
}

TEST(a_paused_queue_waits_and_holds_nobody)
{
    gpuarb_queue high = open_queue(me, CONTRACT(.priority = 10));
    gpuarb_job job;

    assert_string_equal(granted(BY_ID(high), PAUSE)->queue->stopped, "paused");
    job = submit(me, high, STEPS(APPEND(me, 2)), NULL);
    run(me, STEPS(APPEND(me, 1)));
    expect_pending(me, job);
    assert_string_equal(granted(BY_ID(high), RESUME)->queue->stopped, "");
    expect(me, job, GPUARB_OK);
    assert_string_equal(log_text(me), "1 2");
}

TEST(cancel_ends_a_queues_jobs_but_not_the_queue)
{
    gpuarb_job last = 0;

    granted(BY_ID(me->queue), PAUSE);
    for (unsigned i = 0; i < 3; i++)
        last = submit(me, me->queue, STEPS(APPEND(me, 1)), last ? OPTIONS(AFTER(last)) : NULL);
    assert_int_equal(granted(BY_ID(me->queue), CANCEL)->cancelled, 3);
    for (unsigned i = 0; i < 3; i++)
        expect(me, GPUARB_ANY_JOB, GPUARB_CANCELLED);
    assert_int_equal(granted(BY_ID(me->queue), CANCEL)->cancelled, 0);
    granted(BY_ID(me->queue), RESUME);
    assert_working(me);
    assert_string_equal(log_text(me), "");
}

TEST(the_queue_must_be_open_and_its_name_unique)
{
    gpuarb_queue first = open_queue(me, CONTRACT(.name = "twin"));
    gpuarb_queue second = open_queue(me, CONTRACT(.name = "twin"));
    gpuarb_prepared keeps_it;

    refused(ENOTUNIQ, "2 queues are named \"twin\"", BY_NAME("twin"), PAUSE);
    assert_ok(gpuarb_prepare(me->client, first, STEPS(NOOP), &keeps_it));
    assert_ok(gpuarb_queue_close(me->client, first));
    assert_int_equal(granted(BY_NAME("twin"), PAUSE)->queue->granted->queue, second.id);
    refused(ENOENT, "no queue", BY_ID(first), PAUSE);
    refused(ENOENT, "no queue or run 0", BY_ID((gpuarb_queue){ 0 }), PAUSE);
    refused(ENOENT, "no queue or run \"triplet\"", BY_NAME("triplet"), PAUSE);
    refused(EINVAL, "an id, a name or a tenant", PAUSE);
}

TEST(another_tenants_queue_looks_like_none)
{
    struct session guest = connect_as(GUEST_UID);
    gpuarb_queue mine = open_queue(me, CONTRACT(.name = "camera")), theirs;

    refused_to(GUEST_UID, ADJUST(BY_ID(mine), CANCEL), ENOENT, "there is no queue");
    refused_to(GUEST_UID, ADJUST(BY_NAME("camera"), PAUSE), ENOENT, "there is no queue");
    theirs = open_queue(&guest, CONTRACT(.name = "camera"));
    assert_int_equal(granted_to(GUEST_UID, ADJUST(BY_NAME("camera"), PAUSE))->queue->granted->queue,
                     theirs.id);
    refused_to(GUEST_UID, ADJUST(.tenant = "guest", PAUSE), ENOENT,
               "there is no tenant \"guest\"; the tenants are \"uid:60002\"");
    gpuarb_disconnect(guest.client);
}

TEST(the_askers_rule_applies_to_the_terms_that_change)
{
    struct session guest = connect_as(GUEST_UID);
    Gpuarb__Contract *given = TERMS(.priority = 10, .period_ns = SEC, .budget_ns = MSEC, .cus = 1,
                                    .exclusive = true, .busy_poll = true);
    Gpuarb__Contract *more = TERMS(.priority = 11, .period_ns = 10 * MSEC, .budget_ns = 2 * MSEC,
                                   .deadline_ns = 10 * MSEC, .cus = 2, .weight = 5);
    char *const guarded[] = { "priority", "period_ns", "budget_ns", "deadline_ns", "cus" };

    refused_to(GUEST_UID, ADJUST(BY_ID(guest.queue), SET(given, "busy_poll")), EPERM, "busy_poll");
    granted(BY_ID(guest.queue),
            SET(given, "priority", "period_ns", "budget_ns", "cus", "exclusive", "busy_poll"));
    granted_to(GUEST_UID, ADJUST(BY_ID(guest.queue), SET(more, "weight")));
    for (size_t i = 0; i < ARRAY_SIZE(guarded); i++)
        refused_to(GUEST_UID, ADJUST(BY_ID(guest.queue), SET(more, guarded[i])), EPERM, "rule");
    granted_to(GUEST_UID, ADJUST(BY_ID(guest.queue), SET(NULL, "budget_ns")));
    refused_to(GUEST_UID, ADJUST(BY_ID(guest.queue), SET(more, "cus")), EPERM, "exclusive");
    gpuarb_disconnect(guest.client);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(set_changes_only_the_fields_that_it_names),
        SESSION_TEST(every_amendable_field_can_be_set),
        SESSION_TEST(a_pending_job_follows_a_new_priority),
        SESSION_TEST(a_refused_amendment_changes_nothing),
        SESSION_TEST(a_paused_queue_waits_and_holds_nobody),
        SESSION_TEST(cancel_ends_a_queues_jobs_but_not_the_queue),
        SESSION_TEST(the_queue_must_be_open_and_its_name_unique),
        SESSION_TEST(another_tenants_queue_looks_like_none),
        SESSION_TEST(the_askers_rule_applies_to_the_terms_that_change),
    };

    return run_on_cpu(tests, NULL);
}
