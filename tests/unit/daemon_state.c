/* Cases of the daemon's state that would need cgroups, namespaces or many processes to set up. */
#include "daemon/connection/client_class.h"
#include "daemon/state/gated_memory.h"
#include "tests/test.h"

static struct daemon *empty_daemon(void)
{
    static struct daemon daemon;

    list_init(&daemon.adjustments);
    list_init(&daemon.tenant_adjustments);
    list_init(&daemon.runs);
    list_init(&daemon.idle_runs);
    return &daemon;
}

TEST(a_socket_whose_class_is_gone_gives_no_priority_from_a_rule)
{
    const struct rule rule = { .max_priority = 90, .has_max_priority = true };
    struct client client = { .rule = &rule, .socket_class = "gone" };

    assert_int_equal(client_max_priority(&client), 0);
    client.socket_class[0] = '\0';
    assert_int_equal(client_max_priority(&client), 90);
}

TEST(a_queue_without_a_pid_inherits_no_other_tenants_adjustment)
{
    const struct subject own = { .kind = SUBJECT_QUEUE, .name = "q", .tenant = "pod:a" };
    const struct subject other = { .kind = SUBJECT_QUEUE, .name = "q", .tenant = "pod:b" };
    struct daemon *daemon = empty_daemon();
    struct adjustment *adjustment = adjustment_new(daemon, &own);

    adjustment->pause = PAUSE_PAUSED;
    adjustment_unref(daemon, adjustment);
    assert_null(adjustment_find(daemon, &other));
    assert_non_null(adjustment_find(daemon, &own));
    adjustments_free_all(daemon);
}

/* Returns the run's number, which stays the same for as long as the daemon remembers the run. */
static uint64_t run_briefly(struct tenant *tenant, int id, bool is_class)
{
    struct run_description description = { .is_class = is_class };
    struct tenant_run *run;
    uint64_t number;

    snprintf(description.subject.name, sizeof(description.subject.name), "%d", id);
    memcpy(description.subject.tenant, tenant->name, sizeof(tenant->name));
    run = run_get(tenant, &description);
    number = run->number;
    run_unref(run);
    return number;
}

TEST(short_runs_displace_only_their_own_tenants_idle_runs)
{
    struct daemon *daemon = empty_daemon();
    struct tenant quiet = { .daemon = daemon, .refs = 1, .name = "quiet" };
    struct tenant busy = { .daemon = daemon, .refs = 1, .name = "busy" };
    uint64_t of_quiet = run_briefly(&quiet, 0, false), of_class = run_briefly(&busy, 0, true);

    for (int id = 0; id <= IDLE_RUNS_MAX; id++)
        run_briefly(&busy, id, false);
    assert_int_equal(list_length(&daemon->idle_runs), TENANT_IDLE_RUNS_MAX + 2);
    assert_int_equal(run_briefly(&quiet, 0, false), of_quiet);
    assert_int_equal(run_briefly(&busy, 0, true), of_class);
    runs_free_idle(daemon);
}

TEST(a_check_looks_for_dead_processes_only_before_it_refuses)
{
    struct tenant tenant = { .daemon = empty_daemon() };
    struct ledger_slot *of_dead_process;
    struct reason why;

    assert_int_equal(gated_memory_open_ledger(&tenant, &why), 0);
    tenant.ledger.page->slots_used = 1;
    of_dead_process = &tenant.ledger.page->slots[0];
    of_dead_process->gpu = 1;
    of_dead_process->bytes = 100;
    assert_true(gated_memory_group_fits(&tenant, SCOPE_RUN, 0, 0, 100));
    assert_int_equal(of_dead_process->bytes, 100);
    assert_true(gated_memory_group_fits(&tenant, SCOPE_RUN, 0, 0, 99));
    assert_int_equal(of_dead_process->bytes, 0);
    ledger_take_slot(&tenant.ledger, 1)->bytes = 100;
    assert_false(gated_memory_group_fits(&tenant, SCOPE_RUN, 0, 0, 99));
    ledger_close(&tenant.ledger);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_socket_whose_class_is_gone_gives_no_priority_from_a_rule),
        cmocka_unit_test(a_queue_without_a_pid_inherits_no_other_tenants_adjustment),
        cmocka_unit_test(short_runs_displace_only_their_own_tenants_idle_runs),
        cmocka_unit_test(a_check_looks_for_dead_processes_only_before_it_refuses),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
