/* Cases of the daemon's state that would need cgroups, namespaces or many processes to set up. */
#include "daemon/connection/client_class.h"
#include "daemon/state/adjustment.h"
#include "tests/test.h"

static struct daemon *empty_daemon(void)
{
    static struct daemon daemon;

    list_init(&daemon.adjustments);
    list_init(&daemon.tenant_adjustments);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_socket_whose_class_is_gone_gives_no_priority_from_a_rule),
        cmocka_unit_test(a_queue_without_a_pid_inherits_no_other_tenants_adjustment),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
