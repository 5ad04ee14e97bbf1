/* Tests rules by group, cgroup and device, what status shows to whom, and the observe policy. */
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/packet.h"
#include "tests/integration/ctl.h"
#include "tests/integration/leasing.h"

#define CONFIG(more) "{\"cpu\": {\"cus\": 2, \"devices\": 2}" more "}"

enum {
    ALICE = 60001,
    BOB = 60002,
    LAB = 60100, /* a group */
};

/* To save escapes, the format uses ' in place of ". */
PRINTF_LIKE(1, 2) static void write_rules(const char *format, ...)
{
    char rules[PATH_MAX], text[PATH_MAX + 128];
    va_list args;

    va_start(args, format);
    vsnprintf(rules, sizeof(rules), format, args);
    va_end(args);
    for (char *mark = rules; (mark = strchr(mark, '\''));)
        *mark = '"';
    snprintf(text, sizeof(text), CONFIG(", \"rules\": [%s]"), rules);
    rewrite_config(&shared_daemon, text);
}

#define set_rules(...)                                                                             \
    do {                                                                                           \
        write_rules(__VA_ARGS__);                                                                  \
        CTL(0, "reload");                                                                          \
    } while (0)

static bool administers(void)
{
    return daemon_status(&shared_daemon)->sees_all;
}

/* Reloads by SIGHUP, since a test's rules may have taken away this process's right to ask. */
static int clear_rules(void **state)
{
    (void)state;
    rewrite_config(&shared_daemon, CONFIG(""));
    kill(shared_daemon.pid, SIGHUP);
    await_true(administers());
    CTL(0, "reload"); /* returns only after the signal's reload has finished */
    return 0;
}

static struct session connect_in_lab(uid_t uid)
{
    struct session session;

    if (setgroups(3, (gid_t[]){ 7, LAB, LAB + 1 }) < 0)
        skip();
    session = connect_as(uid);
    assert_int_equal(setgroups(0, NULL), 0);
    return session;
}

static const Gpuarb__Status *status_as(uid_t uid)
{
    const Gpuarb__Status *status;

    assert_int_equal(seteuid(uid), 0);
    status = daemon_status(&shared_daemon);
    assert_int_equal(seteuid(0), 0);
    return status;
}

TEST(a_groups_rule_sets_maximums_and_quotas_and_is_named_in_refusals)
{
    struct session member, stranger;
    gpuarb_buffer buffer;

    set_rules("{'name': 'lab', 'group': %d, 'max_priority': 5, 'max_timeout': '2s',"
              " 'limits': {'queues': 2, 'device_memory': '1MiB'}}",
              LAB);
    member = connect_in_lab(ALICE);
    stranger = connect_as(BOB);
    assert_string_equal(queue_status(&shared_daemon, member.queue)->tenant, "lab:60001");
    assert_refused(try_queue(stranger.client, CONTRACT(.priority = 5)), -EPERM, "the default rule");
    assert_refused(try_queue(member.client, CONTRACT(.priority = 6)), -EPERM,
                   "rule \"lab\", stops at 5");
    assert_refused(try_queue(member.client, CONTRACT(.timeout_ns = 3 * SEC)), -ERANGE,
                   "2.00 s, under rule \"lab\"");
    assert_refused(try_queue(member.client, CONTRACT(.flags = GPUARB_BUSY_POLL)), -EPERM,
                   "rule \"lab\", lacks it");
    assert_refused(gpuarb_device_alloc(member.client, member.queue, 4 * MIB, &buffer), -EDQUOT,
                   "under rule \"lab\"");
    assert_ok(try_queue(member.client, CONTRACT(.name = "kept", .priority = 5)));
    assert_refused(try_queue(member.client, NULL), -EDQUOT, "2 queues, under rule \"lab\"");

    CTL(0, "set", "kept", "--priority", "9", "--json");
    assert_int_equal(number_at("queue.granted.timeout_ns"), 2 * SEC);

    /* A connection keeps the groups that its process had when it connected. */
    set_rules("{'name': 'lab', 'group': %d, 'max_priority': 6, 'limits': {'queues': 3}}", LAB);
    assert_ok(try_queue(member.client, CONTRACT(.priority = 6)));
    assert_refused(try_queue(member.client, NULL), -EDQUOT, "3 queues, under rule \"lab\"");
    gpuarb_disconnect(member.client);
    gpuarb_disconnect(stranger.client);
}

TEST(a_rule_keeps_its_clients_to_its_devices)
{
    struct session session = { 0 };

    set_rules("{'user': %u, 'devices': ['1', 'GPU-absent']}", geteuid());
    await_true(times_logged(&shared_daemon, "): there is no device \"GPU-absent\"") > 0);

    session.client = connect_to(&shared_daemon, 0);
    assert_int_equal(queue_status(&shared_daemon, open_queue(&session, NULL))->granted->device, 1);
    assert_refused(try_queue(session.client, CONTRACT(.device = "0")), -EPERM,
                   "device 0 is not among those that your rule, rules[0] (user ");
    assert_refused(try_queue(session.client, CONTRACT(.device = "0", .flags = GPUARB_LEASED)),
                   -EPERM, "device 0");
    set_rules("{'user': '*', 'devices': []}");
    assert_refused(try_queue(session.client, NULL), -EPERM, "allows no device");
    gpuarb_disconnect(session.client);
}

/*
 * Finds the first component of the first path in /proc/self/cgroup that is not "/". The name is
 * empty if there is no such path.
 */
static void find_own_cgroup(char name[NAME_MAX + 1])
{
    FILE *file = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX];

    if (!file)
        fail_msg("this kernel has no cgroups");
    name[0] = '\0';
    while (!name[0] && fgets(line, sizeof(line), file))
        sscanf(strchr(line, '/'), "/%255[^/\n]", name);
    fclose(file);
}

TEST(a_cgroup_is_a_tenant_and_root_within_it_is_no_administrator)
{
    struct session earlier, inside;
    char name[NAME_MAX + 1], tenant[NAME_MAX + 8];

    find_own_cgroup(name);
    if (strlen(name) > 50)
        skip();
    session_open(&earlier, &shared_daemon, 0);
    set_rules("{'name': 'job', 'cgroup': '%s'}", name[0] ? "/*" : "/");
    if (name[0])
        snprintf(tenant, sizeof(tenant), "job:%s", name);
    else
        snprintf(tenant, sizeof(tenant), "job:%u", geteuid());

    inside.client = connect_to(&shared_daemon, 0);
    assert_string_equal(queue_status(&shared_daemon, open_queue(&inside, NULL))->tenant, tenant);
    assert_string_equal(queue_status(&shared_daemon, earlier.queue)->tenant, tenant);
    assert_false(daemon_status(&shared_daemon)->sees_all);
    assert_refused(try_queue(inside.client, CONTRACT(.priority = 1)), -EPERM, "rule \"job\"");
    CTL(1, "reload");
    gpuarb_disconnect(inside.client);
    session_close(&earlier);
}

/*
 * Runs a shell script under a wrapper such as unshare, with gpuarbctl as $ctl, gpuarbd as $gpuarbd
 * and an empty folder as $dir. Returns the exit status. Skips the test if the wrapper cannot run.
 */
static int run_under(const char *wrapper, const char *script)
{
    char command[4 * PATH_MAX];

    snprintf(command, sizeof(command), "%s true", wrapper);
    RUN(&printed, "sh", "-c", command);
    if (geteuid() != 0 || printed.status != 0)
        skip();
    snprintf(command, sizeof(command),
             "export ctl=\"$1\" gpuarbd=\"$2\" dir=$(mktemp -d); %s sh -ec \"$0\"; status=$?;"
             " rmdir $dir; exit $status",
             wrapper);
    RUN(&printed, "sh", "-c", command, script, build_path("bin/gpuarbctl"),
        build_path("bin/gpuarbd"));
    return printed.status;
}

#define RELOAD "\"$ctl\" reload"
#define NEW_PIDS "unshare --pid --fork --mount-proc"

/* Runs gpuarbctl with another file system as its root, in which the host's folders are mounted. */
#define RELOAD_IN_NEW_ROOT                                                                         \
    "mount -t tmpfs none $dir; for top in /*/; do mkdir $dir$top; mount --rbind $top $dir$top; "   \
    "done;"                                                                                        \
    "chroot $dir " RELOAD

static void assert_reload_refused(const char *wrapper, const char *script)
{
    assert_int_equal(run_under(wrapper, script), 1);
    assert_contains(printed.text, "only an administrator");
}

TEST(root_in_a_container_administers_only_if_a_rule_says_so)
{
    assert_reload_refused(NEW_PIDS, RELOAD);
    assert_reload_refused("unshare --map-root-user", RELOAD);
    assert_reload_refused("unshare --mount", RELOAD_IN_NEW_ROOT);
    set_rules("{'user': 0, 'max_priority': 5}");
    assert_reload_refused(NEW_PIDS, RELOAD);
    set_rules("{'user': 0, 'admin': true}");
    assert_int_equal(run_under(NEW_PIDS, RELOAD), 0);
}

TEST(root_in_a_sandboxed_service_administers)
{
    assert_int_equal(run_under("unshare --mount --ipc --net --uts",
                               "mount -t tmpfs none $dir; mount -o remount,bind,ro /; " RELOAD),
                     0);
}

/* Runs the commands while another daemon runs under the wrapper. Needs a mount namespace. */
#define WITH_DAEMON(wrapper, commands)                                                             \
    "mount -t tmpfs none $dir; cp \"$gpuarbd\" $dir/gpuarbd; echo {} >$dir/config;"                \
    "chmod a+rx $dir/*; export GPUARB_SOCKET=$dir/socket;" wrapper                                 \
    " $dir/gpuarbd --backend cpu --config $dir/config & trap \"kill $!; wait\" EXIT;"              \
    "until \"$ctl\" status >/dev/null 2>&1; do kill -0 $!; sleep 0.05; done;" commands

#define UNPRIVILEGED "unshare --mount setpriv --reuid 60001 --regid 60001 --clear-groups"

TEST(an_unprivileged_daemon_tells_the_host_from_a_container)
{
    assert_int_equal(run_under(NEW_PIDS, WITH_DAEMON(UNPRIVILEGED, RELOAD)), 0);
    assert_reload_refused(NEW_PIDS, WITH_DAEMON(UNPRIVILEGED, NEW_PIDS " " RELOAD));
}

TEST(root_administers_a_daemon_in_its_own_container)
{
    assert_int_equal(run_under(NEW_PIDS " --map-root-user", WITH_DAEMON("", RELOAD)), 0);
    /* Here /proc still shows the pids of the outer namespace, where LeakSanitizer cannot work. */
    assert_int_equal(run_under("env LSAN_OPTIONS=detect_leaks=0 unshare --pid --fork --mount",
                               WITH_DAEMON("", RELOAD)),
                     0);
}

/* Returns a connection whose process ended before the daemon accepted it. */
static int connect_and_vanish(void)
{
    pid_t child;
    int fd;

    freeze(shared_daemon.pid);
    fd = raw_connect_by_child(&shared_daemon, &child);
    assert_int_equal(kill(child, SIGKILL), 0);
    assert_int_equal(waitid(P_PID, (id_t)child, &(siginfo_t){ 0 }, WEXITED | WNOWAIT), 0);
    assert_int_equal(kill(shared_daemon.pid, SIGCONT), 0);
    assert_int_equal(packet_wait(fd, POLLIN, clock_now() + TIMEOUT_NS), 0);
    await_exit(child);
    return fd;
}

TEST(a_client_whose_cgroup_cannot_be_told_is_refused)
{
    const Gpuarb__Reply *reply;
    int fd;

    set_rules("{'name': 'pods', 'cgroup': '/no-such-slice/*'}");
    fd = connect_and_vanish();
    reply = raw_receive(fd);
    assert_non_null(reply);
    assert_int_equal(reply->error->code, EPERM);
    assert_contains(reply->error->reason, "rule \"pods\" cannot be evaluated");
    close(fd);
}

TEST(a_wrong_rule_is_reported_by_line_and_the_old_ones_stay)
{
    gpuarb_client *client = connect_to(&shared_daemon, 0);

    set_rules("{'user': '*', 'devices': ['0']}");
    write_rules("{'user': '*',\n'devices': ['1'],\n'wieght': 5}");
    CTL(1, "reload");
    assert_contains(printed.text, "config.json:3: rules[0]: unknown key \"wieght\"");
    RUN(&printed, build_path("bin/gpuarbd"), "--check-config", "--config", shared_daemon.config);
    assert_contains(printed.text, "config.json:3: rules[0]: unknown key \"wieght\"");
    assert_refused(try_queue(client, CONTRACT(.device = "1")), -EPERM, "device 1");
    gpuarb_disconnect(client);
}

/* Opens only a lease queue, because a worker would keep the tenant alive after the disconnect. */
static struct session connect_to_lease(uid_t uid)
{
    struct session session = { 0 };

    if (geteuid() != 0 || seteuid(uid) < 0)
        skip();
    session.client = connect_to(&shared_daemon, 0);
    assert_int_equal(seteuid(0), 0);
    session.queue = open_queue(&session, LEASED());
    return session;
}

static bool is_connected(const char *tenant)
{
    const Gpuarb__Status *status = daemon_status(&shared_daemon);

    for (size_t i = 0; i < status->n_tenants; i++)
        if (strcmp(status->tenants[i]->name, tenant) == 0)
            return status->tenants[i]->n_quotas > 0;
    return false;
}

TEST(a_cap_outlasts_its_tenants_connections_but_not_its_rule)
{
    struct session alice;
    gpuarb_job job;

    set_rules("{'user': %d, 'tenant': 'capped', 'cap': 1}", ALICE);
    alice = connect_to_lease(ALICE);
    job = begin_lease(alice.client, alice.queue);
    /* At a cap of 1%, repaying this takes longer than TIMEOUT_NS. */
    sleep_until(clock_now() + TIMEOUT_NS / 75);
    end_lease(&alice, job, GPUARB_OK);
    gpuarb_disconnect(alice.client);
    await_true(!is_connected("capped"));

    alice = connect_to_lease(ALICE);
    assert_held(alice.client, alice.queue);
    set_rules("{'user': %d, 'tenant': 'capped'}", ALICE);
    end_lease(&alice, begin_lease(alice.client, alice.queue), GPUARB_OK);
    gpuarb_disconnect(alice.client);
}

static bool mentions(const Gpuarb__Status *status, const char *text)
{
    static uint8_t packed[1 << 16];

    assert_in_range(gpuarb__status__get_packed_size(status), 1, sizeof(packed));
    return memmem(packed, gpuarb__status__pack(status, packed), text, strlen(text));
}

/* gpuarbctl's status, top and metrics are all made from the Status message, so this covers them. */
TEST(no_byte_of_a_status_names_another_tenant_until_a_rule_makes_an_admin)
{
    struct session bob = connect_as(BOB), owner;
    gpuarb_job held, blocker;
    gpuarb_module module;

    session_open(&owner, &shared_daemon, 0);
    blocker =
        start_blocker(&owner, open_queue(&owner, CONTRACT(.name = "secret", .priority = 9)), 0);
    held = submit(&bob, bob.queue, STEPS(NOOP), NULL);
    await_true(mentions(status_as(BOB), "(another tenant)"));
    assert_false(mentions(status_as(BOB), "secret"));
    assert_false(mentions(status_as(BOB), "uid:0"));
    assert_false(mentions(status_as(ALICE), "uid:60002"));

    set_rules("{'user': %d, 'admin': true}", BOB);
    assert_true(mentions(status_as(BOB), "secret"));
    assert_refused(
        gpuarb_module_load_file(bob.client, bob.queue, build_path("kernels/testing.so"), &module),
        -EPERM, "own user");
    release_blocker(&owner, 0);
    expect(&owner, blocker, GPUARB_OK);
    expect(&bob, held, GPUARB_OK);
    gpuarb_disconnect(bob.client);
    session_close(&owner);
}

TEST(observe_measures_and_delays_nobody)
{
    struct gpuarb_granted granted = { .size = sizeof(granted) };
    gpuarb_queue high, low, leased;
    struct session session;
    struct daemon daemon;
    gpuarb_job blocker, job;

    daemon_start(&daemon, CONFIG(", \"policy\": \"observe\""));
    session_open(&session, &daemon, 0);
    assert_ok(gpuarb_queue_open(session.client, CONTRACT(.priority = 50), &high, &granted));
    assert_contains(granted.warning, "only observes");
    low = open_queue(&session, CONTRACT(.priority = -5, .cap = 1));
    leased = open_queue(&session, CONTRACT(.priority = -5, .flags = GPUARB_LEASED));

    blocker = start_blocker(&session, high, 0);
    job = submit_spins(&session, low, 40, MSEC);
    assert_int_equal(expect(&session, job, GPUARB_OK).held_ns, 0);
    assert_ok(gpuarb_lease_begin(session.client, leased, NULL, 0, &job));
    assert_string_equal(queue_status(&daemon, low)->stopped, "");
    assert_true(queue_status(&daemon, low)->used_ns > 30 * MSEC);
    await_true(queue_status(&daemon, high)->used_ns > 30 * MSEC); /* counted as it runs */
    expect_pending(&session, blocker);
    release_blocker(&session, 0);
    expect(&session, blocker, GPUARB_OK);

    CTL(0, "explain", "--socket", daemon.socket, "--json");
    assert_int_equal(number_at("jobs"), 1);
    session_close(&session);
    daemon_stop(&daemon);
}

#define RULES_TEST(name) cmocka_unit_test_teardown(name, clear_rules)

static bool is_capped(gpuarb_queue queue)
{
    return strcmp(queue_status(&shared_daemon, queue)->stopped, "capped") == 0;
}

TEST(tenants_that_a_reload_merges_share_one_cap)
{
    struct session alice = connect_in_lab(ALICE), bob = connect_in_lab(BOB);
    gpuarb_queue leased = open_queue(&bob, LEASED());
    gpuarb_job job;

    set_rules("{'name': 'lab', 'group': %d, 'tenant': 'lab', 'cap': 1}", LAB);
    job = begin_known_lease(bob.client, leased);
    sleep_until(clock_now() + 300 * MSEC); /* the cap takes 30 s to pay for this */
    end_lease(&bob, job, GPUARB_OK);
    job = submit(&alice, alice.queue, STEPS(NOOP), NULL);
    await_true(is_capped(alice.queue));

    set_rules("{'name': 'lab', 'group': %d}", LAB);
    expect(&alice, job, GPUARB_OK);
    gpuarb_disconnect(alice.client);
    gpuarb_disconnect(bob.client);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RULES_TEST(a_groups_rule_sets_maximums_and_quotas_and_is_named_in_refusals),
        RULES_TEST(a_rule_keeps_its_clients_to_its_devices),
        RULES_TEST(a_cgroup_is_a_tenant_and_root_within_it_is_no_administrator),
        RULES_TEST(root_in_a_container_administers_only_if_a_rule_says_so),
        cmocka_unit_test(root_in_a_sandboxed_service_administers),
        cmocka_unit_test(an_unprivileged_daemon_tells_the_host_from_a_container),
        cmocka_unit_test(root_administers_a_daemon_in_its_own_container),
        RULES_TEST(a_client_whose_cgroup_cannot_be_told_is_refused),
        RULES_TEST(a_wrong_rule_is_reported_by_line_and_the_old_ones_stay),
        RULES_TEST(a_cap_outlasts_its_tenants_connections_but_not_its_rule),
        RULES_TEST(no_byte_of_a_status_names_another_tenant_until_a_rule_makes_an_admin),
        cmocka_unit_test(observe_measures_and_delays_nobody),
        RULES_TEST(tenants_that_a_reload_merges_share_one_cap),
    };

    return run_on_cpu(tests, CONFIG(""));
}
