/* `gpuarbctl metrics`, validated by Prometheus's own checker. */
#include <unistd.h>

#include "tests/integration/ctl.h"
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

enum {
    VISITOR = 61001,
};

static char *scraped;

static void scrape(void)
{
    CTL(0, "metrics", "-o", scratch_path("gpuarb.prom"));
    free(scraped);
    scraped = read_file(scratch_path("gpuarb.prom"), NULL);
}

/* Returns the value of the first sample whose line begins with start and contains part, or -1. */
static double sample(const char *start, const char *part)
{
    for (const char *line = scraped; *line; line = strchrnul(line, '\n') + 1) {
        size_t length = strcspn(line, "\n");

        if (strncmp(line, start, strlen(start)) == 0 && memmem(line, length, part, strlen(part)))
            return strtod(memrchr(line, ' ', length), NULL);
    }
    return -1;
}

static void run_one_late_and_one_ok(struct session *session, gpuarb_queue queue)
{
    expect(session, submit(session, queue, STEPS(NOOP), OPTIONS(.deadline_ns = 1)), GPUARB_LATE);
    expect(session, submit_spins(session, queue, 2, 5 * MSEC), GPUARB_OK);
}

TEST(promtool_accepts_it_whatever_the_names)
{
    run_one_late_and_one_ok(me, open_queue(me, CONTRACT(.name = "a\"} 1 \\n #相\\")));
    open_queue(me, CONTRACT(.name = "twin"));
    open_queue(me, CONTRACT(.name = "twin"));
    scrape();
    assert_true(sample("gpuarb_queue_misses_total", "queue=\"a\\\"} 1 \\\\n #相\\\\\",id=") == 1);

    RUN(&printed, "sh", "-c", "grep -v '^#' \"$0\" | sed 's/ [^ ]*$//' | sort | uniq -d",
        scratch_path("gpuarb.prom"));
    assert_string_equal(printed.text, "");
    RUN(&printed, "sh", "-c", "promtool check metrics <\"$0\"", scratch_path("gpuarb.prom"));
    if (printed.status == 127)
        skip();
    assert_string_equal(printed.text, "");
    assert_int_equal(printed.status, 0);
}

TEST(a_queue_has_its_time_waits_misses_and_memory)
{
    gpuarb_queue queue = me->queue = open_queue(me, CONTRACT(.name = "camera"));
    gpuarb_buffer buffer = device_buffer(me, 3 * MIB);

    run_one_late_and_one_ok(me, queue);
    scrape();
    assert_true(sample("gpuarb_queue_gpu_seconds_total", "camera") > 0.005);
    assert_true(sample("gpuarb_queue_run_seconds_total", "camera") > 0.005);
    assert_true(sample("gpuarb_queue_misses_total", "camera") == 1);
    assert_true(sample("gpuarb_queue_wait_seconds_count", "camera") == 2);
    assert_true(sample("gpuarb_queue_wait_seconds_sum", "camera") > 0);
    assert_true(sample("gpuarb_queue_latency_seconds_count", "camera") == 2);
    assert_true(sample("gpuarb_queue_latency_seconds_sum", "camera") >
                sample("gpuarb_queue_run_seconds_total", "camera"));
    assert_true(sample("gpuarb_queue_memory_bytes", "camera") == 3 * MIB);
    assert_true(sample("gpuarb_tenant_memory_bytes", "") >= 3 * MIB);

    assert_ok(gpuarb_buffer_free(me->client, buffer));
    scrape();
    assert_true(sample("gpuarb_queue_memory_bytes", "camera") == 0);

    RUN(&printed, "sh", "-c", "\"$0\" metrics --json | python3 -m json.tool | grep -A3 -m1 camera",
        build_path("bin/gpuarbctl"));
    assert_contains(printed.text, "\"value\":");
    assert_float_equal(strtod(strrchr(printed.text, ':') + 1, NULL),
                       sample("gpuarb_queue_gpu_seconds_total", "camera"), 1e-6);
}

static bool visitor_has_gone(void)
{
    const Gpuarb__Status *status = daemon_status(&shared_daemon);

    for (size_t i = 0; i < status->n_tenants; i++)
        if (strcmp(status->tenants[i]->name, "uid:61001") == 0)
            return status->tenants[i]->weight == 0;
    fail_msg("the tenant is forgotten");
}

TEST(a_tenants_counters_outlast_its_queues_and_connections)
{
    double seconds = 0;

    for (int visit = 1; visit <= 2; visit++) {
        struct session visitor = connect_as(VISITOR);

        run_one_late_and_one_ok(&visitor, visitor.queue);
        gpuarb_disconnect(visitor.client);
        await_true(visitor_has_gone());
        scrape();
        assert_true(sample("gpuarb_queue_", "uid:61001") == -1);
        assert_true(sample("gpuarb_tenant_misses_total", "uid:61001") == visit);
        assert_true(sample("gpuarb_tenant_wait_seconds_count", "uid:61001") == 2 * visit);
        assert_true(sample("gpuarb_tenant_gpu_seconds_total", "uid:61001") > seconds + 0.005);
        seconds = sample("gpuarb_tenant_gpu_seconds_total", "uid:61001");
    }
}

TEST(a_failed_scrape_leaves_the_file_alone)
{
    char *after;

    scrape();
    CTL(1, "metrics", "-o", scratch_path("gpuarb.prom"), "--socket", scratch_path("nobody"));
    after = read_file(scratch_path("gpuarb.prom"), NULL);
    assert_string_equal(after, scraped);
    free(after);
    CTL(1, "metrics", "-o", scratch_path("no/folder"));
    assert_null(strstr(printed.text, "Start gpuarbd"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(promtool_accepts_it_whatever_the_names),
        SESSION_TEST(a_queue_has_its_time_waits_misses_and_memory),
        cmocka_unit_test(a_tenants_counters_outlast_its_queues_and_connections),
        cmocka_unit_test(a_failed_scrape_leaves_the_file_alone),
    };

    return run_on_cpu(tests, "{ \"worker_idle\": \"50ms\" }");
}
