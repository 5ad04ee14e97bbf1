/* `gpuarbctl usage`. tests/unit/usage_file.c has the file, and tests/gate the gated programs. */
#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/integration/ctl.h"
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

#define CONFIG(class)                                                                              \
    "{\"classes\": {\"day\": {}, \"night\": {}}, \"rules\": [{\"user\": 0, \"class\": \"" class    \
        "\"}]}"

enum {
    VISITOR = 61001,
};

/* Returns the row of `usage --by class,queue` for that queue, or fails the test. */
static const cJSON *row_of(const char *class_name, const char *queue)
{
    const cJSON *row, *rows;

    CTL(0, "usage", "--by", "class,queue", "--json");
    rows = value_at("rows");
    cJSON_ArrayForEach (row, rows)
        if (strcmp(cJSON_GetObjectItem(row, "queue")->valuestring, queue) == 0 &&
            strcmp(cJSON_GetObjectItem(row, "class")->valuestring, class_name) == 0)
            return row;
    fail_msg("there is no row for %s in:\n%s", queue, printed.text);
    return NULL;
}

static double amount(const char *queue, const char *key)
{
    return cJSON_GetObjectItem(row_of("", queue), key)->valuedouble;
}

/* Runs one job that is late and one that is not. Returns the queue's GPU time. */
static int64_t run_two_jobs(const char *name)
{
    struct session session = { .client = connect_to(&shared_daemon, 0) };
    gpuarb_queue queue = open_queue(&session, CONTRACT(.name = name));
    int64_t used_ns;

    expect(&session, submit(&session, queue, STEPS(NOOP), OPTIONS(.deadline_ns = 1)), GPUARB_LATE);
    expect(&session, submit_spins(&session, queue, 2, MSEC), GPUARB_OK);
    used_ns = queue_status(&shared_daemon, queue)->used_ns;
    gpuarb_disconnect(session.client);
    return used_ns;
}

TEST(usage_agrees_with_status_and_adds_up_across_restarts)
{
    int64_t used_ns = run_two_jobs("camera");
    struct stat file;

    assert_true(amount("camera", "gpu_ns") == (double)used_ns);
    daemon_restart(&shared_daemon, SIGTERM);
    used_ns += run_two_jobs("camera");
    CTL(0, "restart");
    used_ns += run_two_jobs("camera");
    assert_true(amount("camera", "gpu_ns") == (double)used_ns);
    assert_true(amount("camera", "jobs") == 6);
    assert_true(amount("camera", "misses") == 3);
    assert_int_equal(stat(scratch_path("socket.usage.tsv"), &file), 0);
    assert_int_equal(file.st_mode & 0777, 0600);
    CTL(0, "usage", "--since", "30d", "--until", "1h");
    assert_contains(printed.text, "No usage from");
}

TEST(memory_counts_for_as_long_as_it_is_held)
{
    const double gib = 0.25;
    int64_t before = clock_now(), held, freeing, freed;
    gpuarb_buffer buffer;
    double counted;

    me->queue = open_queue(me, CONTRACT(.name = "store"));
    buffer = device_buffer(me, 256 * MIB);
    held = clock_now();
    sleep_until(held + 100 * MSEC);
    assert_true(amount("store", "memory_gib_seconds") >= gib * 0.099);
    freeing = clock_now();
    assert_ok(gpuarb_buffer_free(me->client, buffer));
    assert_ok(gpuarb_trim(me->client, me->queue, 0));
    freed = clock_now();
    counted = amount("store", "memory_gib_seconds");
    assert_true(counted >= gib * (double)(freeing - held - MSEC) / SEC);
    assert_true(counted <= gib * (double)(freed - before + MSEC) / SEC);
    assert_true(amount("store", "memory_gib_seconds") == counted);
}

TEST(names_stay_text)
{
    run_two_jobs("=cmd|' /C',\"x\"%n");
    CTL(0, "usage", "--by", "queue", "--csv");
    assert_contains(printed.text, "tenant,queue,gpu_ns,memory_gib_seconds,jobs,misses\n");
    assert_contains(printed.text, ",\"'=cmd|' /C',\"\"x\"\"%n\",");
    CTL(0, "usage", "--by", "queue");
    assert_contains(printed.text, " =cmd|' /C',\"x\"%n ");
    assert_true(amount("=cmd|' /C',\"x\"%n", "jobs") == 2);
}

TEST(tables_name_the_user_and_a_users_name_means_their_tenant)
{
    const struct passwd *user = getpwuid(geteuid());
    char tenant[32], label[128];

    if (!user) {
        skip();
        return;
    }
    snprintf(tenant, sizeof(tenant), "uid:%u", geteuid());
    snprintf(label, sizeof(label), "%s (%s)", tenant, user->pw_name);
    run(me, STEPS(NOOP));
    CTL(0, "usage");
    assert_contains(printed.text, label);
    CTL(0, "status");
    assert_contains(printed.text, label);
    CTL(0, "top", "--count", "1", "--interval", "100ms");
    assert_contains(printed.text, label);
    CTL(0, "usage", "--json");
    assert_string_equal(string_at("rows.0.tenant"), tenant);

    CTL(0, "pause", "--tenant", user->pw_name);
    assert_contains(printed.text, tenant);
    CTL(0, "status");
    assert_contains(printed.text, ") is paused.");
    CTL(0, "resume", "--tenant", tenant + strlen("uid:"));
    run(me, STEPS(NOOP));
    CTL(1, "pause", "--tenant", "61999");
    assert_contains(printed.text, "there is no tenant");
}

TEST(a_user_sees_only_their_own)
{
    struct session visitor = connect_as(VISITOR);
    Gpuarb__ReadUsage *read = MESSAGE(ReadUsage, read_usage, .by_tenant = true);
    const Gpuarb__Usage *usage;
    int socket;

    run_two_jobs("camera");
    run(&visitor, STEPS(NOOP));
    assert_int_equal(seteuid(VISITOR), 0);
    socket = raw_greet(&shared_daemon);
    assert_int_equal(seteuid(0), 0);
    usage = raw_call(socket, &REQUEST(READ_USAGE, read_usage, read), -1)->usage;
    assert_int_equal(usage->n_rows, 1);
    assert_string_equal(usage->rows[0]->tenant, "uid:61001");
    assert_int_equal(usage->rows[0]->jobs, 1);
    CTL(0, "usage", "--csv");
    assert_contains(printed.text, "\nuid:61001,");
    assert_contains(printed.text, "\nuid:0,");
    close(socket);
    gpuarb_disconnect(visitor.client);
}

TEST(a_reload_moves_only_later_usage_to_the_new_class)
{
    gpuarb_queue queue;

    if (geteuid() != 0)
        skip();
    rewrite_config(&shared_daemon, CONFIG("day"));
    CTL(0, "reload");
    queue = me->queue = open_queue(me, CONTRACT(.name = "shift"));
    expect(me, submit(me, queue, STEPS(NOOP), NULL), GPUARB_OK);
    rewrite_config(&shared_daemon, CONFIG("night"));
    CTL(0, "reload");
    run(me, STEPS(NOOP));
    run(me, STEPS(NOOP));
    assert_int_equal(cJSON_GetObjectItem(row_of("day", "shift"), "jobs")->valueint, 1);
    assert_int_equal(cJSON_GetObjectItem(row_of("night", "shift"), "jobs")->valueint, 2);
}

TEST(bad_options_are_refused_by_name)
{
    CTL(2, "usage", "--since", "last week");
    assert_contains(printed.text, "--since: \"last week\" is neither");
    CTL(2, "usage", "--since", "2026-02-30");
    CTL(2, "usage", "--since", "1h", "--until", "2h");
    CTL(2, "usage", "--by", "user");
    assert_contains(printed.text, "tenant, class or queue");
    CTL(2, "usage", "--csv", "--json");
}

TEST(a_user_sees_their_own_slurm_jobs_from_outside_them)
{
    static const char *const tenants[] = { "job:7:61002", "job:8:610020", "job:61002:5",
                                           "pod:61002" };
    Gpuarb__ReadUsage *read = MESSAGE(ReadUsage, read_usage, .by_tenant = true);
    const Gpuarb__Usage *usage;
    intmax_t second = time(NULL) - 9;
    int file, socket;

    if (geteuid() != 0)
        skip();
    run_two_jobs("camera");
    daemon_restart(&shared_daemon, SIGTERM); /* creates the file */
    file = open(scratch_path("socket.usage.tsv"), O_WRONLY | O_APPEND | O_CLOEXEC);
    assert_true(file >= 0);
    for (size_t i = 0; i < ARRAY_SIZE(tenants); i++)
        dprintf(file, "%jd000\t%jd999\t0\t5\t0\t1\t0\t%s\t\tq\t.\n", second, second, tenants[i]);
    assert_int_equal(close(file), 0);
    assert_int_equal(seteuid(VISITOR + 1), 0);
    socket = raw_greet(&shared_daemon);
    assert_int_equal(seteuid(0), 0);
    usage = raw_call(socket, &REQUEST(READ_USAGE, read_usage, read), -1)->usage;
    assert_int_equal(usage->n_rows, 1);
    assert_string_equal(usage->rows[0]->tenant, tenants[0]);
    close(socket);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(usage_agrees_with_status_and_adds_up_across_restarts),
        SESSION_TEST(memory_counts_for_as_long_as_it_is_held),
        cmocka_unit_test(names_stay_text),
        SESSION_TEST(tables_name_the_user_and_a_users_name_means_their_tenant),
        cmocka_unit_test(a_user_sees_only_their_own),
        SESSION_TEST(a_reload_moves_only_later_usage_to_the_new_class),
        cmocka_unit_test(bad_options_are_refused_by_name),
        cmocka_unit_test(a_user_sees_their_own_slurm_jobs_from_outside_them),
    };

    return run_on_cpu(tests, NULL);
}
