/* Tests the lease page of a paced runner: as the gate uses it, and as a faulty client might. */
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memfd.h"
#include "client/common/lease_client_join.h"
#include "tests/integration/leasing.h"
#include "tests/property.h"

#define TERMS(...) MESSAGE(Contract, contract, __VA_ARGS__)

static struct lease_client runner;
static struct reason why;

static int try_join(const Gpuarb__Contract *contract, const char *uuid)
{
    uint8_t encoded[256];
    struct lease_client_request request = {
        .contract = encoded,
        .contract_bytes = gpuarb__contract__pack(contract, encoded),
        .uuid = uuid,
        .until = clock_now() + TIMEOUT_NS,
    };

    return lease_client_join(&runner, &request, &why);
}

static void join(const Gpuarb__Contract *contract)
{
    if (try_join(contract, NULL) != 0)
        fail_msg("%s", why.text);
}

static void leave(void)
{
    if (runner.page)
        close(runner.socket);
    lease_client_free(&runner);
}

static int teardown(void **state)
{
    kill(shared_daemon.pid, SIGCONT);
    leave();
    name_failed_seed(state);
    return session_teardown(state);
}

static const Gpuarb__QueueStatus *own_status(void)
{
    return queue_status(&shared_daemon, (gpuarb_queue){ runner.queue });
}

static void release(void)
{
    struct lease_terms terms = { .job = runner.job + 1, .flags = LEASE_PACED };

    assert_int_equal(lease_client_begin(&runner, &terms, clock_now()), 0);
}

static struct lease_view read_view(void)
{
    struct lease_view view;

    lease_client_check(&runner, &view, clock_now());
    return view;
}

static void await_verdict(enum lease_verdict verdict)
{
    struct lease_view view;

    await_true((view = read_view()).verdict == verdict && view.heard);
}

static void finish(void)
{
    lease_client_end(&runner, runner.job, OUTCOME_OK, 0, 0);
}

/* Sends heartbeats and reports that nothing is in flight, until the hosted job has finished. */
static void await_job_beside(gpuarb_job job)
{
    await_true((read_view(),
                lease_client_used(&runner, runner.job, &(struct usage){ .drained = true }),
                gpuarb_wait(me->client, job, 0, NULL) == 0));
}

TEST(joining_gives_the_daemons_refusal_or_warning)
{
    assert_int_equal(try_join(TERMS(.priority = 100), NULL), -ERANGE);
    assert_contains(why.text, "priority 100");
    assert_int_equal(try_join(TERMS(.device = "0"), "GPU-absent"), -ENODEV);
    assert_int_equal(try_join(TERMS(.cus = 2), NULL), -ENOTSUP);

    open_queue(me, CONTRACT(.flags = GPUARB_EXCLUSIVE, .cus = 3));
    assert_int_equal(try_join(TERMS(.name = "train", .cus = 2, .confined = true), me->device.uuid),
                     0);
    assert_contains(why.text, "cannot be moved");
    assert_string_equal(own_status()->asked->name, "train");
    assert_int_equal(own_status()->asked->runner, GPUARB__RUNNER__RUNNER_GATE);
    assert_int_equal(own_status()->granted->timeout_ns, 0);
}

TEST(status_shows_the_gates_counts_and_its_sanitized_warning)
{
    const Gpuarb__GateStatus *gate;

    join(TERMS());
    lease_client_count(&runner, LAUNCH_GRAPH);
    lease_client_count_unpaced(&runner, "cuOdd", 2);
    lease_client_count_unpaced(&runner, "cuOdd", 3);
    lease_client_warn(&runner, "two\033[2J GPUs\xff");
    gate = own_status()->gate;
    assert_string_equal(gate->launches[LAUNCH_GRAPH]->name, "graph");
    assert_int_equal(gate->launches[LAUNCH_GRAPH]->count, 1);
    assert_int_equal(gate->n_unpaced, 1);
    assert_int_equal(gate->unpaced[0]->count, 5);
    assert_string_equal(gate->warning, "two?[2J GPUs?");
}

TEST(a_running_job_is_held_for_higher_work_and_let_go_again)
{
    gpuarb_queue urgent = open_queue(me, CONTRACT(.priority = 5));
    gpuarb_job hosted;

    join(TERMS());
    release();
    assert_int_equal(read_view().verdict, LEASE_GO);
    assert_true(read_view().grant.contested);
    hosted = start_blocker(me, urgent, 0);
    await_verdict(LEASE_HOLD);
    release_blocker(me, 0);
    expect(me, hosted, GPUARB_OK);
    await_verdict(LEASE_GO);
    finish();
    assert_int_equal(read_view().verdict, LEASE_OVER);
    await_true(own_status()->ok == 1);
}

TEST(a_runner_that_reports_no_use_still_gives_its_peers_their_turn)
{
    join(TERMS());
    release();
    await_verdict(LEASE_GO);
    await_job_beside(submit(me, me->queue, STEPS(NOOP), NULL));
}

TEST(a_runner_short_of_budget_waits_for_a_new_grant)
{
    join(TERMS(.period_ns = SEC, .budget_ns = 500 * MSEC));
    release();
    await_verdict(LEASE_GO);
    assert_int_not_equal(read_view().grant.budget_ns, NEVER);
    freeze(shared_daemon.pid);
    read_view();
    lease_client_used(&runner, runner.job, &(struct usage){ .wanted_ns = SEC });
    assert_int_equal(read_view().verdict, LEASE_HOLD);
    assert_int_equal(kill(shared_daemon.pid, SIGCONT), 0);
    await_true(read_view().verdict == LEASE_GO && own_status()->overruns == 1);
}

TEST(a_silent_runner_holds_nobody_until_it_polls_again)
{
    gpuarb_queue low = open_queue(me, LEASED());

    join(TERMS(.priority = 5));
    release();
    await_verdict(LEASE_GO);
    run(me, STEPS(NOOP));
    assert_string_equal(own_status()->stopped, "silent");
    await_verdict(LEASE_GO);
    assert_held(me->client, low);
}

TEST(a_hold_expires_while_the_daemon_is_stopped_and_returns_with_it)
{
    gpuarb_job hosted = start_blocker(me, me->queue, 0);

    join(TERMS(.priority = -5));
    release();
    await_verdict(LEASE_HOLD);
    freeze(shared_daemon.pid);
    await_verdict(LEASE_UNMANAGED);
    assert_int_equal(read_view().grant.allowance_ns, NEVER);
    assert_false(lease_client_is_orphaned(&runner));
    assert_int_equal(kill(shared_daemon.pid, SIGCONT), 0);
    await_verdict(LEASE_HOLD);
    release_blocker(me, 0);
    expect(me, hosted, GPUARB_OK);
}

static void expect_page_refused(int fd, int code, const char *words)
{
    int socket = raw_greet(&shared_daemon);
    const Gpuarb__Reply *reply = raw_call(
        socket, &REQUEST(OPEN_PAGED, open_paged, TERMS(.runner = GPUARB__RUNNER__RUNNER_LEASE)),
        fd);

    assert_int_equal(reply->body_case, GPUARB__REPLY__BODY_ERROR);
    assert_int_equal(reply->error->code, code);
    assert_contains(reply->error->reason, words);
    close(socket);
    close(fd);
}

TEST(a_page_must_be_sealed_and_of_this_layout)
{
    expect_page_refused(memfd_create("page", MFD_CLOEXEC), EBADF, "F_SEAL_SHRINK");
    expect_page_refused(memfd_of_size("page", 64, &why), EPROTONOSUPPORT, "layout");
    expect_page_refused(memfd_of_size("page", sizeof(struct lease_page), &why), EPROTONOSUPPORT,
                        "layout");
}

static void write_record(const struct lease_record *record)
{
    lease_words_store(runner.page->records[runner.written++ % LEASE_RECORDS], record,
                      sizeof(*record));
}

static void kick(void)
{
    atomic_store(&runner.page->written, runner.written);
    atomic_store(&runner.page->wants_heartbeat, 1);
    lease_client_heartbeat(&runner);
}

static void expect_dropped(void)
{
    kick();
    assert_contains(raw_receive(runner.socket)->error->reason, "lease page is corrupt");
    await_true(lease_client_is_orphaned(&runner));
    leave();
}

TEST(a_runner_that_breaks_the_rules_loses_its_connection)
{
    join(TERMS());
    runner.written += LEASE_RECORDS + 1;
    expect_dropped();
    join(TERMS());
    write_record(&(struct lease_record){ .kind = 99 });
    expect_dropped();
    join(TERMS());
    release();
    write_record(&(struct lease_record){ .kind = LEASE_RELEASED, .job = runner.job });
    expect_dropped();
    assert_working(me);
}

static int64_t any_time(void)
{
    const int64_t odd[] = { 0, -1, INT64_MIN, INT64_MAX, any_magnitude(62), clock_now() };

    return odd[below(ARRAY_SIZE(odd))];
}

static void write_any_record(void)
{
    struct lease_record record = {
        .kind = (uint32_t)between(LEASE_RELEASED, LEASE_ENDED),
        .flags = (uint32_t)below(16),
        .job = runner.job - below(3),
        .used = { any_time(), any_time(), any_time(), any_time(), any_time() },
    };

    if (record.kind == LEASE_RELEASED) {
        record.job = ++runner.job;
        record.released.priority = (int32_t)between(-120, 0);
        record.released.deadline_ns = one_in(2) ? 0 : record.released.deadline_ns;
    }
    if (record.kind == LEASE_ENDED)
        record.ended.outcome =
            one_in(2) ? OUTCOME_OK : (uint32_t)between(OUTCOME_SKIPPED, OUTCOME_FAILED);
    write_record(&record);
}

PROPERTY(whatever_a_runner_claims_it_has_used_no_more_than_its_time, 25)
{
    int64_t joined = clock_now(), used;

    join(TERMS(.cap = (uint32_t)below(3), .on_late = (Gpuarb__OnLate)below(2),
               .period_ns = 10 * MSEC, .budget_ns = between(0, 1) * 50 * USEC));
    for (int batch = 0; batch < 4; batch++) {
        for (int i = 0; i < 100; i++)
            write_any_record();
        memset((void *)runner.page->grant_state, (int)below(256), sizeof(runner.page->grant_state));
        memset((void *)runner.page->unpaced, (int)below(256), sizeof(runner.page->unpaced));
        kick();
        await_true(atomic_load(&runner.page->read) == runner.written);
    }
    used = own_status()->used_ns;
    assert_in_range(used, 0, clock_now() - joined);
    leave();
    assert_working(me);
}

#define PAGE_TEST(name) cmocka_unit_test_setup_teardown(name, session_setup, teardown)

TEST(a_gated_job_cannot_keep_its_peers_waiting_by_claiming_to_be_one_unit)
{
    gpuarb_job job;

    join(TERMS());
    assert_int_equal(lease_client_begin(&runner, &(struct lease_terms){ .job = 1 }, clock_now()),
                     0);
    await_verdict(LEASE_GO);
    job = submit(me, me->queue, STEPS(NOOP), NULL);
    await_true((lease_client_heartbeat(&runner), gpuarb_wait(me->client, job, 0, NULL) == 0));
}

TEST(a_gated_job_does_not_delay_the_daemons_stop)
{
    struct daemon own;

    daemon_start(&own, "{\"stop_timeout\": \"300s\"}");
    assert_int_equal(
        lease_client_join(
            &runner, &(struct lease_client_request){ .socket = own.socket, .until = NEVER }, &why),
        0);
    release();
    await_verdict(LEASE_GO);
    assert_int_equal(kill(own.pid, SIGTERM), 0);
    daemon_await_stop(&own);
    assert_true(lease_client_is_orphaned(&runner));
    assert_int_equal(read_view().verdict, LEASE_OVER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAGE_TEST(joining_gives_the_daemons_refusal_or_warning),
        PAGE_TEST(status_shows_the_gates_counts_and_its_sanitized_warning),
        PAGE_TEST(a_running_job_is_held_for_higher_work_and_let_go_again),
        PAGE_TEST(a_runner_that_reports_no_use_still_gives_its_peers_their_turn),
        PAGE_TEST(a_runner_short_of_budget_waits_for_a_new_grant),
        PAGE_TEST(a_silent_runner_holds_nobody_until_it_polls_again),
        PAGE_TEST(a_hold_expires_while_the_daemon_is_stopped_and_returns_with_it),
        PAGE_TEST(a_page_must_be_sealed_and_of_this_layout),
        PAGE_TEST(a_runner_that_breaks_the_rules_loses_its_connection),
        PAGE_TEST(whatever_a_runner_claims_it_has_used_no_more_than_its_time),
        PAGE_TEST(a_gated_job_cannot_keep_its_peers_waiting_by_claiming_to_be_one_unit),
        PAGE_TEST(a_gated_job_does_not_delay_the_daemons_stop),
    };

    return run_on_cpu(tests, NULL);
}
