/* Runs as units, and how `set`, `pause` and the rules hold across processes, reloads and restarts.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/common/lease_client.h"
#include "proto/contract_message.h"
#include "proto/contract_text.h"
#include "tests/integration/ctl.h"
#include "tests/integration/raw.h"

enum {
    GUEST_UID = 60002,
};

#define CONFIG(more) "{\"cpu\": {\"cus\": 4}" more "}"
#define TERMS(...) MESSAGE(Contract, contract, __VA_ARGS__)
#define GATED(...) TERMS(.runner = GPUARB__RUNNER__RUNNER_GATE, __VA_ARGS__)
#define MOST_OF_THE_DEVICE .period_ns = 100 * MSEC, .budget_ns = 60 * MSEC
#define STATE_FILE scratch_path("socket.adjustments.json")

static int sockets[16];
static size_t socket_count;

static int start(void **state)
{
    (void)state;
    daemon_stop(&shared_daemon);
    daemon_start(&shared_daemon, CONFIG(""));
    setenv("GPUARB_SOCKET", shared_daemon.socket, true);
    return 0;
}

static int hang_up(void **state)
{
    (void)state;
    while (socket_count)
        close(sockets[--socket_count]);
    await_true(daemon_status(&shared_daemon)->n_queues == 0);
    return 0;
}

static void write_terms(const Gpuarb__Contract *contract, char text[CONTRACT_TEXT_BYTES])
{
    struct written_contract written = { .terms = contract_from_message(contract) };

    for_each_term (term)
        written.given |= term_get(term, &written.terms) ? TERM_BIT(term->id) : 0;
    snprintf(written.name, sizeof(written.name), "%s", contract->name);
    contract_text_format(&written, text);
}

/* Connects as a process of the run whose id is this digit 32 times, or with '\0' of no run. */
static int join_as(uid_t uid, char digit, Gpuarb__Contract *contract, pid_t leader)
{
    char id[RUN_ID_LENGTH + 1] = "";
    char terms[CONTRACT_TEXT_BYTES] = "";
    Gpuarb__Run *run =
        MESSAGE(Run, run, .id = memset(id, digit, RUN_ID_LENGTH), .leader = (uint32_t)leader);
    Gpuarb__Hello *hello = MESSAGE(Hello, hello, .version = PROTOCOL_VERSION,
                                   .run = digit ? run : NULL, .terms = terms);
    uid_t own = geteuid();
    int socket;

    if (digit && contract)
        write_terms(contract, terms);
    if (uid != own && own != 0)
        skip();
    assert_int_equal(seteuid(uid), 0);
    socket = sockets[socket_count++] = raw_connect(&shared_daemon);
    assert_int_equal(seteuid(own), 0);
    assert_int_equal(raw_call(socket, &REQUEST(HELLO, hello, hello), -1)->body_case,
                     GPUARB__REPLY__BODY_WELCOME);
    return socket;
}

static int join(char digit, Gpuarb__Contract *contract)
{
    return join_as(geteuid(), digit, contract, 0);
}

static const Gpuarb__Reply *try_open(int socket, Gpuarb__Contract *contract)
{
    struct lease_client lease = { 0 };
    const Gpuarb__Reply *reply;
    struct reason why;
    int page;

    if (contract->runner != GPUARB__RUNNER__RUNNER_GATE)
        return raw_call(socket, &REQUEST(OPEN_QUEUE, open_queue, contract), -1);
    page = lease_client_init(&lease, &why);
    reply = raw_call(socket, &REQUEST(OPEN_PAGED, open_paged, contract), page);
    close(page);
    lease_client_free(&lease);
    return reply;
}

static gpuarb_queue open_on(int socket, Gpuarb__Contract *contract)
{
    const Gpuarb__Reply *reply = try_open(socket, contract);

    if (reply->body_case != GPUARB__REPLY__BODY_QUEUE)
        fail_msg("%s", reply->error->reason);
    return (gpuarb_queue){ reply->queue->queue };
}

/* Does what the gate does in a new process of the run. */
static gpuarb_queue gate(char digit, Gpuarb__Contract *contract)
{
    return open_on(join(digit, contract), contract);
}

static const Gpuarb__Contract *asked(gpuarb_queue queue)
{
    return queue_status(&shared_daemon, queue)->asked;
}

static bool is_paused(gpuarb_queue queue)
{
    return strcmp(queue_status(&shared_daemon, queue)->stopped, "paused") == 0;
}

static const char *id_of(gpuarb_queue queue)
{
    static char text[24];

    snprintf(text, sizeof(text), "%ju", (uintmax_t)queue.id);
    return text;
}

static void assert_error(const Gpuarb__Reply *reply, const char *words)
{
    assert_int_equal(reply->body_case, GPUARB__REPLY__BODY_ERROR);
    assert_contains(reply->error->reason, words);
}

static void restart(int signal)
{
    daemon_restart(&shared_daemon, signal);
    hang_up(NULL);
}

TEST(a_runs_name_reaches_all_its_queues_and_its_later_ones)
{
    Gpuarb__Contract *train = GATED(.name = "train", .cap = 20);
    gpuarb_queue first = gate('a', train), other = gate('b', GATED(.name = "other"));
    gpuarb_queue hosted = open_on(join('a', train), TERMS(.name = "hosted", .cap = 5));

    CTL(0, "pause", "train");
    assert_contains(printed.text, "Paused run train");
    CTL(0, "set", "train", "--priority", "-7", "--cap", "30");
    gpuarb_queue later = gate('a', train);

    assert_true(is_paused(first) && is_paused(hosted) && is_paused(later) && !is_paused(other));
    assert_true(asked(later)->priority == -7 && asked(later)->cap == 30 && asked(first)->cap == 30);
    assert_true(asked(hosted)->priority == -7 && asked(hosted)->cap == 5);
    CTL(0, "status", "--json");
    assert_string_equal(string_at("runs.0.name"), "train");
    assert_int_equal(number_at("runs.0.queues"), 3);
    assert_int_equal(number_at("runs.0.asked.cap"), 30);
    assert_null(strstr(printed.text, "aaaaaaaa"));

    CTL(0, "resume", id_of(first));
    assert_true(!is_paused(first) && is_paused(later));
    CTL(0, "set", id_of(first), "--cap", "none");
    assert_int_equal(asked(later)->cap, 0);
    CTL(0, "pause", "train");
    assert_true(is_paused(first));
    CTL(0, "resume", "train");
    assert_false(is_paused(first) || is_paused(hosted) || is_paused(gate('a', train)));
}

TEST(a_pattern_reaches_all_that_match_and_a_name_only_one)
{
    gpuarb_queue a = gate('a', GATED(.name = "sweep")), b = gate('b', GATED(.name = "sweep"));
    gpuarb_queue plain = open_on(join(0, NULL), TERMS(.name = "sweep-2", MOST_OF_THE_DEVICE));
    gpuarb_queue odd = open_on(join(0, NULL), TERMS(.name = "[sweep]"));

    CTL(1, "pause", "sweep");
    assert_contains(printed.text, "2 runs or queues are named");
    CTL(1, "pause", "x*");
    CTL(0, "pause", "sweep*");
    assert_true(is_paused(a) && is_paused(b) && is_paused(plain) && !is_paused(odd));
    CTL(0, "pause", "[sweep]");
    assert_true(is_paused(odd));

    CTL(1, "set", "sweep*", "--overlap");
    assert_contains(printed.text, "sweep-2 (id ");
    assert_true(asked(a)->overlap && asked(b)->overlap && !asked(plain)->overlap);
}

TEST(a_run_holds_one_reservation_and_its_cus_while_its_leader_lives)
{
    Gpuarb__Contract *reserved = GATED(.name = "r", MOST_OF_THE_DEVICE, .cus = 2, .confined = true);
    const Gpuarb__Reply *reply;
    uint64_t kept;

    reply = try_open(join_as(geteuid(), 'a', reserved, getpid()), reserved);
    kept = reply->queue->cu_mask->words[0];
    gate('a', reserved);
    hang_up(NULL);
    assert_error(try_open(join('b', reserved), reserved), "cannot reserve");
    reply = try_open(join(0, NULL), GATED(.cus = 2, .confined = true));
    assert_int_equal(reply->queue->cu_mask->words[0] & kept, 0);
}

TEST(a_run_ends_with_its_leader)
{
    const char *script = "for i in 1 2; do \"$0\" replay \"$1\" --socket \"$2\" >/dev/null; done;"
                         "\"$0\" status --json";
    FILE *trace;

    plain_build_only();
    trace = fopen(scratch_path("t.jsonl"), "w");
    if (!trace)
        fail_msg("cannot write the trace");
    fputs("{\"type\":\"header\",\"format\":\"gpuarb-trace\",\"version\":1}\n"
          "{\"type\":\"queue\",\"name\":\"q\"}\n"
          "{\"type\":\"job\",\"queue\":\"q\",\"steps\":[{\"kernel_ns\":1000}]}\n",
          trace);
    fclose(trace);
    CTL(0, "run", "--name", "whole", "--weight", "7", "sh", "-c", script,
        build_path("bin/gpuarbctl"), scratch_path("t.jsonl"), shared_daemon.socket);
    assert_string_equal(string_at("runs.0.name"), "whole");
    assert_int_equal(number_at("runs.0.queues"), 0);
    assert_true(number_at("runs.0.used_ns") > 0);
    await_true(daemon_status(&shared_daemon)->n_runs == 0);
}

TEST(a_run_is_private_to_its_tenant_and_needs_its_permissions)
{
    Gpuarb__Contract *train = GATED(.name = "train"), *greedy = GATED(MOST_OF_THE_DEVICE);
    int guest = join_as(GUEST_UID, 'a', train, 0);

    gate('a', train);
    CTL(0, "pause", "train");
    assert_false(is_paused(open_on(guest, train)));
    assert_error(try_open(join_as(GUEST_UID, 'b', greedy, 0), greedy), "reservations");
    assert_error(try_open(join_as(GUEST_UID, 'b', greedy, 0), TERMS(.name = "q")), "reservations");
}

TEST(adjustments_survive_a_stop_and_a_crash)
{
    Gpuarb__Contract *train = GATED(.name = "train"), *solo = TERMS(.name = "solo");
    gpuarb_queue in_run, alone;
    struct stat file;

    gate('a', train);
    open_on(join(0, NULL), solo);
    CTL(0, "set", "train", "--priority", "-50", "--cap", "10");
    CTL(0, "pause", "train");
    CTL(0, "set", "solo", "--cu-mask", "1-2", "--deadline", "7200h");
    CTL(0, "pause", "solo");
    assert_true(stat(STATE_FILE, &file) == 0 && (file.st_mode & 0777) == 0600);
    for (int i = 0; i < 2; i++) {
        restart(i ? SIGKILL : SIGTERM);
        in_run = gate('a', train);
        alone = open_on(join(0, NULL), solo);
        assert_true(is_paused(in_run) && is_paused(alone) && !is_paused(gate('b', train)));
        assert_true(asked(in_run)->priority == -50 && asked(in_run)->cap == 10);
        assert_int_equal(asked(alone)->cu_mask->words[0], 6);
        assert_int_equal(asked(alone)->deadline_ns, 300 * 86400 * SEC);
    }
    hang_up(NULL);
    assert_false(is_paused(open_on(join(0, NULL), solo)));
}

TEST(hundreds_of_adjustments_survive_a_crash)
{
    for (int round = 0; round < 2; round++) {
        int socket = join(0, NULL);
        const Gpuarb__Status *status;

        for (int i = 0; i < 300; i++) {
            char name[16];

            snprintf(name, sizeof(name), "q%d", i);
            open_on(socket, TERMS(.name = name));
        }
        if (round == 0)
            CTL(0, "set", "q*", "--weight", "7");
        status = daemon_status(&shared_daemon);
        assert_int_equal(status->n_queues, 300);
        for (size_t i = 0; i < status->n_queues; i++)
            assert_int_equal(status->queues[i]->asked->weight, 7);
        if (round == 0)
            restart(SIGKILL);
    }
}

TEST(what_an_administrator_granted_comes_back_without_a_rule)
{
    Gpuarb__Contract *serve = GATED(.name = "serve");

    open_on(join_as(GUEST_UID, 'a', serve, 0), serve);
    CTL(0, "set", "serve", "--priority", "50", "--period", "10ms", "--budget", "2ms");
    restart(SIGINT);
    gpuarb_queue again = open_on(join_as(GUEST_UID, 'a', serve, 0), serve);

    assert_true(asked(again)->priority == 50 && asked(again)->budget_ns == 2 * MSEC);
}

TEST(a_state_file_that_is_damaged_or_not_private_is_ignored)
{
    Gpuarb__Contract *train = GATED(.name = "train");

    gate('a', train);
    CTL(0, "pause", "train");
    assert_int_equal(chmod(STATE_FILE, 0666), 0);
    restart(SIGINT);
    assert_false(is_paused(gate('a', train)));
    await_true(times_logged(&shared_daemon, "only gpuarbd's user"));

    CTL(0, "pause", "train");
    assert_int_equal(truncate(STATE_FILE, 100), 0);
    restart(SIGINT);
    assert_false(is_paused(gate('a', train)));

    assert_true(unlink(STATE_FILE) == 0 && mkdir(STATE_FILE, 0700) == 0);
    CTL(0, "pause", "train");
    assert_contains(printed.text, "a restart of gpuarbd would undo this");
    assert_int_equal(rmdir(STATE_FILE), 0);
}

static uint32_t cap_of_tenant(const char *name)
{
    const Gpuarb__Status *status = daemon_status(&shared_daemon);

    for (size_t i = 0; i < status->n_tenants; i++)
        if (strcmp(status->tenants[i]->name, name) == 0)
            return status->tenants[i]->cap;
    return UINT32_MAX;
}

TEST(a_uid_finds_its_paused_tenant_after_a_restart)
{
    open_on(join_as(GUEST_UID, 0, NULL, 0), TERMS(.name = "q"));
    CTL(0, "pause", "--tenant", "60002");
    restart(SIGINT);
    CTL(0, "resume", "--tenant", "60002");
    assert_contains(printed.text, "Resumed tenant uid:60002");
}

TEST(a_paused_tenant_stays_paused_until_an_administrator_resumes_it)
{
    Gpuarb__Adjust resume = GPUARB__ADJUST__INIT;
    gpuarb_queue queue = open_on(join_as(GUEST_UID, 0, NULL, 0), TERMS(.name = "q"));
    int guest;

    CTL(1, "pause", "uid:60002");
    assert_contains(printed.text, "--tenant");
    CTL(1, "pause", "--tenant", "uid:6002");
    CTL(0, "pause", "--tenant", "uid:60002");
    CTL(0, "set", "--tenant", "uid:60002", "--cap", "25");
    assert_true(is_paused(queue));
    restart(SIGINT);
    CTL(0, "status");
    assert_contains(printed.text, "Tenant uid:60002 is paused");

    guest = join_as(GUEST_UID, 0, NULL, 0);
    queue = open_on(guest, TERMS(.name = "another"));
    resume.tenant = "uid:60002";
    resume.action_case = GPUARB__ADJUST__ACTION_RESUME;
    resume.resume = EMPTY;
    assert_error(raw_call(guest, &REQUEST(ADJUST, adjust, &resume), -1), "administrator");
    CTL(0, "reload");
    assert_true(is_paused(queue) && cap_of_tenant("uid:60002") == 25);
    CTL(0, "resume", "--tenant", "uid:60002");
    CTL(0, "set", "--tenant", "uid:60002", "--cap", "none");
    assert_true(!is_paused(queue) && cap_of_tenant("uid:60002") == 0);
    assert_int_equal(access(STATE_FILE, F_OK), -1);
}

static void reload_with(const char *config)
{
    rewrite_config(&shared_daemon, config);
    CTL(0, "reload");
}

TEST(a_runs_reservation_ends_although_another_process_still_uses_its_buffer)
{
    Gpuarb__Contract *reserved = TERMS(.name = "camera", MOST_OF_THE_DEVICE);
    Gpuarb__Allocate *allocate = MESSAGE(Allocate, allocate, .bytes = MIB);
    char token[GPUARB_TOKEN_BYTES];
    Gpuarb__ImportBuffer *import = MESSAGE(ImportBuffer, import_buffer, .token = token);
    int producer, consumer;
    uint64_t buffer;

    reload_with(CONFIG(", \"rules\": [{\"user\": \"*\", \"context\": \"robot\"}]"));
    producer = join('a', reserved);
    consumer = join(0, NULL);
    allocate->queue = open_on(producer, TERMS(.name = "frames")).id;
    import->queue = open_on(consumer, TERMS(.name = "detector")).id;
    buffer = raw_call(producer, &REQUEST(ALLOCATE, allocate, allocate), -1)->handle;
    snprintf(token, sizeof(token), "%s",
             raw_call(producer, &REQUEST(EXPORT_BUFFER, export_buffer, buffer), -1)->token);
    assert_int_equal(
        raw_call(consumer, &REQUEST(IMPORT_BUFFER, import_buffer, import), -1)->body_case,
        GPUARB__REPLY__BODY_IMPORTED);
    assert_error(try_open(join('b', reserved), TERMS(.name = "frames")), "cannot reserve");

    shutdown(producer, SHUT_RDWR);
    await_true(daemon_status(&shared_daemon)->n_runs == 0);
    open_on(join('b', reserved), TERMS(.name = "frames"));
}

TEST(a_tenant_follows_its_clients_to_their_new_rule)
{
#define RULE(tenant) "{\"user\": 60002, \"tenant\": \"" tenant "\", \"cap\": 10}"
    Gpuarb__Contract *train = GATED(.name = "train");
    gpuarb_queue queue = open_on(join_as(GUEST_UID, 'a', train, 0), train);

    CTL(0, "pause", "train");
    reload_with(CONFIG(", \"rules\": [" RULE("lab") "]"));
    reload_with(CONFIG(", \"rules\": [" RULE("students") "]"));
    assert_string_equal(queue_status(&shared_daemon, queue)->tenant, "students");
    assert_int_equal(cap_of_tenant("students"), 10);
    assert_true(is_paused(open_on(join_as(GUEST_UID, 'a', train, 0), train)));
    assert_int_equal(daemon_status(&shared_daemon)->n_runs, 1);

    /* Two tenants cannot become one while they are connected, but both get the rule. */
    open_on(join_as(GUEST_UID + 1, 0, NULL, 0), TERMS(.name = "q"));
    reload_with(CONFIG(", \"rules\": [" RULE("students") ", {\"user\": 60003, \"tenant\": "
                                                         "\"students\", \"cap\": 10}]"));
    assert_int_equal(cap_of_tenant("uid:60003"), 10);
}

TEST(a_nested_run_keeps_only_the_users_own_driver_settings)
{
    const char *ctl = build_path("bin/gpuarbctl");
    char mps[128];

    plain_build_only();
    snprintf(mps, sizeof(mps), "CUDA_MPS_PIPE_DIRECTORY=%s", shared_daemon.folder);
    close(open(scratch_path("control"), O_CREAT | O_WRONLY, 0600));
    RUN(&printed, "env", "-i", mps, ctl, "run", "--priority", "-1", ctl, "run", "/usr/bin/env");
    assert_contains(printed.text, "GPUARB_RUN=");
    assert_null(strstr(printed.text, "CUDA_MPS_CLIENT_PRIORITY"));
    RUN(&printed, "env", "-i", mps, "CUDA_MPS_CLIENT_PRIORITY=1", ctl, "run", "--priority", "-1",
        ctl, "run", "/usr/bin/env");
    assert_contains(printed.text, "CUDA_MPS_CLIENT_PRIORITY=1");
}

TEST(a_run_inside_a_limited_run_stays_within_the_limit)
{
    static const char script[] =
        "outer=$GPUARB_RUN; export outer; "
        "exec \"$0\" run $1 sh -c 'test $outer = $GPUARB_RUN && echo same; "
        "echo $GPUARB_CONTRACT'";
    const char *ctl = build_path("bin/gpuarbctl");

    plain_build_only();
    RUN(&printed, ctl, "run", "--cap", "10", "sh", "-c", script, ctl, "--priority=5");
    assert_contains(printed.text, "same");
    assert_contains(printed.text, "cap=10");
    assert_contains(printed.text, "priority=5");
    RUN(&printed, ctl, "run", "--memory", "1GiB", "sh", "-c", script, ctl, "--memory=2GiB");
    assert_contains(printed.text, "--memory: an outer `gpuarbctl run` has --cap");
    RUN(&printed, ctl, "run", "--priority", "1", "sh", "-c", script, ctl, "--cap=10");
    assert_contains(printed.text, "cap=10");
    assert_null(strstr(printed.text, "same"));
}

TEST(a_tenant_keeps_its_pause_and_cap_under_a_name_that_was_adjusted_before)
{
    gpuarb_queue queue;

    join_as(GUEST_UID, 0, NULL, 0);
    CTL(0, "set", "--tenant", "uid:60002", "--cap", "50");
    rewrite_config(&shared_daemon, CONFIG(", \"rules\": [" RULE("lab") "]"));
    restart(SIGTERM);
    queue = open_on(join_as(GUEST_UID, 0, NULL, 0), TERMS(.name = "q"));
    CTL(0, "set", "--tenant", "lab", "--cap", "25");
    CTL(0, "pause", "--tenant", "lab");
    reload_with(CONFIG(""));
    assert_string_equal(queue_status(&shared_daemon, queue)->tenant, "uid:60002");
    assert_true(is_paused(queue));
    assert_int_equal(cap_of_tenant("uid:60002"), 25);
}

TEST(each_tenant_sees_a_shared_worker_with_only_its_own_memory)
{
    int guests[2];

    reload_with(CONFIG(", \"rules\": [{\"user\": 0}, {\"user\": \"*\", \"context\": \"robot\"}]"));
    for (unsigned i = 0; i < ARRAY_SIZE(guests); i++) {
        Gpuarb__Allocate *allocate = MESSAGE(Allocate, allocate, .bytes = (i + 1) * MIB);

        guests[i] = join_as(GUEST_UID + i, 0, NULL, 0);
        allocate->queue = open_on(guests[i], TERMS(.name = "q")).id;
        raw_call(guests[i], &REQUEST(ALLOCATE, allocate, allocate), -1);
    }
    for (unsigned i = 0; i < ARRAY_SIZE(guests); i++) {
        const Gpuarb__Status *status =
            raw_call(guests[i], &REQUEST(STATUS, status, EMPTY), -1)->status;

        assert_int_equal(status->n_workers, 1);
        assert_string_equal(status->workers[0]->tenant, i ? "uid:60003" : "uid:60002");
        assert_int_equal(status->workers[0]->used_bytes, (i + 1) * MIB);
    }
    assert_int_equal(daemon_status(&shared_daemon)->workers[0]->used_bytes, 3 * MIB);
}

#define RUN_TEST(name) cmocka_unit_test_setup_teardown(name, start, hang_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN_TEST(a_runs_name_reaches_all_its_queues_and_its_later_ones),
        RUN_TEST(a_pattern_reaches_all_that_match_and_a_name_only_one),
        RUN_TEST(a_run_holds_one_reservation_and_its_cus_while_its_leader_lives),
        RUN_TEST(a_run_ends_with_its_leader),
        RUN_TEST(a_run_inside_a_limited_run_stays_within_the_limit),
        RUN_TEST(a_run_is_private_to_its_tenant_and_needs_its_permissions),
        RUN_TEST(adjustments_survive_a_stop_and_a_crash),
        RUN_TEST(hundreds_of_adjustments_survive_a_crash),
        RUN_TEST(what_an_administrator_granted_comes_back_without_a_rule),
        RUN_TEST(a_state_file_that_is_damaged_or_not_private_is_ignored),
        RUN_TEST(a_uid_finds_its_paused_tenant_after_a_restart),
        RUN_TEST(a_paused_tenant_stays_paused_until_an_administrator_resumes_it),
        RUN_TEST(a_runs_reservation_ends_although_another_process_still_uses_its_buffer),
        RUN_TEST(a_tenant_follows_its_clients_to_their_new_rule),
        RUN_TEST(a_nested_run_keeps_only_the_users_own_driver_settings),
        RUN_TEST(a_tenant_keeps_its_pause_and_cap_under_a_name_that_was_adjusted_before),
        RUN_TEST(each_tenant_sees_a_shared_worker_with_only_its_own_memory),
    };

    return run_on_cpu(tests, CONFIG(""));
}
