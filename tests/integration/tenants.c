/* What the configuration allows to whom: rules, quotas, and errors in the file itself. */
#include <stdio.h>
#include <unistd.h>

#include "tests/integration/raw.h"
#include "tests/integration/session.h"

enum {
    ROBOT_UID = 60001, /* has a rule */
    GUEST_UID = 60002,
    BATCH_UID = 60003, /* has a cap */
};

static const char rules[] =
    "{\"cpu\": {\"cus\": 4}, \"max_timeout\": \"1min\", \"rules\": [{\"user\": \"60001\","
    " \"tenant\": \"robot\", \"max_priority\": 50, \"busy_poll\": true,"
    " \"reservations\": true, \"exclusive\": true, \"weight\": 300},"
    " {\"user\": \"60003\", \"cap\": 1}]}";

TEST(without_a_rule_a_user_may_only_lower_its_priority)
{
    struct session guest = connect_as(GUEST_UID);
    gpuarb_module module;

    assert_ok(try_queue(guest.client, CONTRACT(.priority = -5)));
    assert_refused(try_queue(guest.client, CONTRACT(.priority = 1)), -EPERM, "priority");
    assert_refused(try_queue(guest.client, CONTRACT(.flags = GPUARB_BUSY_POLL)), -EPERM,
                   "busy_poll");
    assert_refused(
        gpuarb_submit(guest.client, guest.queue, STEPS(NOOP), OPTIONS(.priority = 1), NULL), -EPERM,
        "priority");
    assert_refused(gpuarb_module_load_file(guest.client, guest.queue,
                                           build_path("kernels/testing.so"), &module),
                   -EPERM, "own user");
    assert_working(&guest);
    gpuarb_disconnect(guest.client);
}

TEST(a_rule_names_a_tenant_and_raises_its_limits)
{
    struct session robot = connect_as(ROBOT_UID);

    assert_string_equal(queue_status(&shared_daemon, robot.queue)->tenant, "robot");
    assert_ok(try_queue(robot.client, CONTRACT(.priority = 50, .flags = GPUARB_BUSY_POLL)));
    assert_refused(try_queue(robot.client, CONTRACT(.priority = 51)), -EPERM, "50");
    gpuarb_disconnect(robot.client);
}

TEST(budgets_and_partitions_need_a_rule)
{
    struct session guest = connect_as(GUEST_UID), robot = connect_as(ROBOT_UID);
    const struct gpuarb_contract *reserved = CONTRACT(.period_ns = SEC, .budget_ns = MSEC);
    const struct gpuarb_contract *exclusive = CONTRACT(.flags = GPUARB_EXCLUSIVE, .cus = 1);

    assert_refused(try_queue(guest.client, reserved), -EPERM, "reservations");
    assert_refused(try_queue(guest.client, exclusive), -EPERM, "exclusive");
    assert_ok(try_queue(guest.client, CONTRACT(.period_ns = SEC, .weight = 500, .cap = 50,
                                               .flags = GPUARB_OVERLAP)));
    assert_ok(try_queue(robot.client, exclusive));
    assert_ok(try_queue(robot.client, reserved));
    gpuarb_disconnect(guest.client);
    gpuarb_disconnect(robot.client);
}

TEST(tenants_share_by_their_rules_weights_whatever_their_queues_say)
{
    struct session guest = connect_as(GUEST_UID), robot = connect_as(ROBOT_UID);
    gpuarb_queue pushy = open_queue(&guest, CONTRACT(.weight = 10000, .deadline_ns = USEC));

    start_blocker(me, open_queue(me, CONTRACT(.priority = 99)), 0);
    submit_spins(&guest, pushy, 4000, MSEC);
    submit_spins(&robot, robot.queue, 4000, MSEC);
    release_blocker(me, 0);
    await_true(has_had_about(&shared_daemon, robot.queue, 3, pushy));
    gpuarb_disconnect(guest.client);
    gpuarb_disconnect(robot.client);
}

TEST(a_tenants_cap_binds_all_its_queues)
{
    struct session batch = connect_as(BATCH_UID);
    gpuarb_queue idle = open_queue(&batch, NULL);
    gpuarb_job job = submit_spins(&batch, batch.queue, 2000, MSEC);

    await_true(strcmp(queue_status(&shared_daemon, idle)->stopped, "capped") == 0);
    expect(me, submit(me, open_queue(me, CONTRACT(.priority = -1)), STEPS(NOOP), NULL), GPUARB_OK);
    expect_pending(&batch, job);
    gpuarb_disconnect(batch.client);
}

TEST(tenants_share_no_worker_and_no_memory)
{
    struct session guest = connect_as(GUEST_UID);
    gpuarb_buffer secret = device_buffer(me, MIB), out;
    uint32_t my_worker = worker_status(&shared_daemon, me->queue)->pid;
    uint8_t *seen = host_buffer(&guest, MIB, &out);

    assert_int_not_equal(worker_status(&shared_daemon, guest.queue)->pid, my_worker);
    run(me, STEPS(GPUARB_FILL(.to = secret, .bytes = MIB, .value = 0x5e)));
    assert_ok(gpuarb_buffer_free(me->client, secret));
    run(&guest, STEPS(GPUARB_COPY(.to = out, .from = device_buffer(&guest, MIB), .bytes = MIB)));
    assert_null(memchr(seen, 0x5e, MIB));
    gpuarb_disconnect(guest.client);
}

TEST(a_tenant_sees_only_its_own_queues)
{
    struct session guest = connect_as(GUEST_UID);
    const Gpuarb__Status *status;

    assert_int_equal(seteuid(GUEST_UID), 0);
    status = daemon_status(&shared_daemon);
    assert_int_equal(seteuid(0), 0);
    assert_non_null(find_queue(status, guest.queue));
    assert_null(find_queue(status, me->queue));
    assert_int_equal(status->n_workers, 1);
    gpuarb_disconnect(guest.client);
}

TEST(a_timeout_past_the_most_allowed_is_refused)
{
    struct gpuarb_granted granted = { .size = sizeof(granted) };
    gpuarb_queue queue;

    assert_refused(try_queue(me->client, CONTRACT(.timeout_ns = 61 * SEC)), -ERANGE, "timeout");
    assert_ok(gpuarb_queue_open(me->client, NULL, &queue, &granted));
    assert_int_equal(granted.timeout_ns, 10 * SEC);
}

/* Each quota test has a daemon with one small limit, and two sessions of one tenant. */
static struct daemon limited;
static struct session first, second;

static void start_limited(const char *limit)
{
    char config[128];

    snprintf(config, sizeof(config), "{\"cpu\": {\"cus\": 4}, \"limits\": {%s}}", limit);
    daemon_start(&limited, config);
    session_open(&first, &limited, 0);
    session_open(&second, &limited, 0);
}

static int stop_limited(void **state)
{
    (void)state;
    session_close(&first);
    session_close(&second);
    daemon_stop(&limited);
    return 0;
}

TEST(connections_have_a_quota)
{
    struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = limited.socket);
    gpuarb_client *third, *fourth;

    start_limited("\"connections\": 3");
    await_true(gpuarb_connect(&options, &third) == 0);
    assert_refused(gpuarb_connect(&options, &fourth), -EDQUOT, "connections");
    gpuarb_disconnect(third);
    await_true(gpuarb_connect(&options, &fourth) == 0);
    gpuarb_disconnect(fourth);
}

TEST(queues_have_a_quota)
{
    gpuarb_queue third;

    start_limited("\"queues\": 3");
    third = open_queue(&first, NULL);
    assert_refused(try_queue(second.client, NULL), -EDQUOT, "queues");
    assert_ok(gpuarb_queue_close(first.client, third));
    await_true(try_queue(second.client, NULL) == 0);
}

TEST(pending_jobs_have_a_quota)
{
    gpuarb_prepared prepared;
    gpuarb_job blocker, job;

    start_limited("\"jobs\": 2");
    assert_ok(gpuarb_prepare(second.client, second.queue, STEPS(NOOP), &prepared));
    blocker = start_blocker(&first, first.queue, 0);
    submit(&first, first.queue, STEPS(NOOP), NULL);
    assert_refused(gpuarb_submit(second.client, second.queue, STEPS(NOOP), NULL, NULL), -EDQUOT,
                   "jobs");
    assert_ok(gpuarb_start(second.client, prepared, NULL, &job));
    assert_int_equal(expect(&second, job, GPUARB_FAILED).error, -EDQUOT);
    release_blocker(&first, 0);
    expect(&first, blocker, GPUARB_OK);
    assert_working(&second);
}

TEST(memory_has_quotas)
{
    gpuarb_buffer held, pinned, more;
    void *data;

    start_limited("\"device_memory\": \"64MiB\", \"pinned_memory\": \"1MiB\"");
    held = device_buffer(&first, 40 * MIB);
    host_buffer(&first, 600 * KIB, &pinned);
    assert_refused(gpuarb_device_alloc(second.client, second.queue, 40 * MIB, &more), -EDQUOT,
                   "device_memory");
    assert_refused(gpuarb_host_alloc(second.client, second.queue, 600 * KIB, &more, &data), -EDQUOT,
                   "pinned_memory");
    assert_ok(gpuarb_buffer_free(first.client, held));
    assert_ok(gpuarb_buffer_free(first.client, pinned));
    await_true(gpuarb_device_alloc(second.client, second.queue, 40 * MIB, &more) == 0);
    await_true(gpuarb_host_alloc(second.client, second.queue, 600 * KIB, &more, &data) == 0);
}

static void use_up(const char *limit, const char *name)
{
    gpuarb_buffer buffer, last = { 0 };
    void *data;
    int r, count = 0;

    start_limited(limit);
    while ((r = gpuarb_host_alloc(first.client, first.queue, 1, &buffer, &data)) == 0) {
        assert_in_range(++count, 1, 20);
        last = buffer;
    }
    assert_refused(r, -EDQUOT, name);
    assert_ok(gpuarb_buffer_free(first.client, last));
    await_true(gpuarb_host_alloc(second.client, second.queue, 1, &buffer, &data) == 0);
}

TEST(objects_have_a_quota)
{
    use_up("\"objects\": 20", "objects");
}

TEST(descriptors_have_a_quota)
{
    use_up("\"descriptors\": 20", "descriptors");
}

/* words is the expected error, or NULL for a valid configuration. */
static void check_config(const char *config, const char *words)
{
    char path[sizeof(shared_daemon.folder) + 16];
    struct output output;
    FILE *file;

    snprintf(path, sizeof(path), "%s/checked.json", shared_daemon.folder);
    file = fopen(path, "we");
    if (!file)
        fail_msg("cannot write %s", path);
    fputs(config, file);
    fclose(file);
    RUN(&output, build_path("bin/gpuarbd"), "--check-config", path);
    if (words) {
        assert_contains(output.text, words);
        assert_contains(output.text, "checked.json");
    }
    assert_int_equal(output.status, words ? 1 : 0);
}

TEST(errors_in_a_configuration_are_named)
{
    check_config(rules, NULL);
    check_config("{\"release_treshold\": \"1GiB\"}", "release_treshold");
    check_config("{\"limits\": {\"queue\": 1}}", "queue");
    check_config("{\"rules\": [{\"user\": \"0\", \"max_prority\": 1}]}", "max_prority");
    check_config("{\"rules\": [{\"user\": \"0\", \"max_priority\": 100}]}", "max_priority");
    check_config("{\"rules\": [{\"user\": \"no such user\"}]}", "no such user");
    check_config("{\"rules\": [{\"user\": \"0\", \"weight\": 0}]}", "weight");
    check_config("{\"rules\": [{\"user\": \"0\", \"cap\": 101}]}", "cap");
    check_config("{\"rules\": [{\"user\": 1, \"tenant\": \"t\"},"
                 " {\"user\": 2, \"tenant\": \"t\", \"weight\": 5}]}",
                 "another weight");
    check_config("{\"rules\": [{\"user\": 1, \"tenant\": \"t\"},"
                 " {\"user\": 2, \"tenant\": \"t\", \"cap\": 5}]}",
                 "another cap");
    check_config("{\"rules\": [{\"user\": 1, \"cap\": \"50%\", \"min\": \"10%\"}]}", NULL);
    check_config("{\"rules\": [{\"user\": 1, \"priority\": 5}]}", "give the rule a \"class\"");
    check_config("{\"rules\": [{\"user\": 1, \"memory\": \"4GiB\"}]}", "\"device_memory\": SIZE");
    check_config("{\"rules\": [\n{\"user\": 1},\n]}", ":2: not valid JSON: remove the comma");
    check_config("{\"max_blocking\": \"0ms\"}", "max_blocking");
    check_config("{\"worker_idle\": \"soon\"}", "worker_idle");
    check_config("{\"backend\": \"metal\"}", "backend");
    check_config("{\"cpu\": 4}", "cpu");
    check_config("{\n\"socket\": }", "checked.json:2");
}

TEST(a_daemon_does_not_take_a_live_ones_socket)
{
    struct output output;

    RUN(&output, build_path("bin/gpuarbd"), "--config", shared_daemon.config, "--backend", "cpu",
        "--socket", shared_daemon.socket);
    assert_int_equal(output.status, 1);
    assert_contains(output.text, shared_daemon.socket);
    gpuarb_disconnect(connect_to(&shared_daemon, 0));
}

#define QUOTA_TEST(name) cmocka_unit_test_teardown(name, stop_limited)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(without_a_rule_a_user_may_only_lower_its_priority),
        SESSION_TEST(a_rule_names_a_tenant_and_raises_its_limits),
        SESSION_TEST(budgets_and_partitions_need_a_rule),
        SESSION_TEST(tenants_share_by_their_rules_weights_whatever_their_queues_say),
        SESSION_TEST(a_tenants_cap_binds_all_its_queues),
        SESSION_TEST(tenants_share_no_worker_and_no_memory),
        SESSION_TEST(a_tenant_sees_only_its_own_queues),
        SESSION_TEST(a_timeout_past_the_most_allowed_is_refused),
        QUOTA_TEST(connections_have_a_quota),
        QUOTA_TEST(queues_have_a_quota),
        QUOTA_TEST(pending_jobs_have_a_quota),
        QUOTA_TEST(memory_has_quotas),
        QUOTA_TEST(objects_have_a_quota),
        QUOTA_TEST(descriptors_have_a_quota),
        cmocka_unit_test(errors_in_a_configuration_are_named),
        cmocka_unit_test(a_daemon_does_not_take_a_live_ones_socket),
    };

    return run_on_cpu(tests, rules);
}
