/* Cases of the daemon's state that would need cgroups, namespaces or many processes to set up. */
#include "daemon/connection/client_class.h"
#include "tests/test.h"

TEST(a_socket_whose_class_is_gone_gives_no_priority_from_a_rule)
{
    const struct rule rule = { .max_priority = 90, .has_max_priority = true };
    struct client client = { .rule = &rule, .socket_class = "gone" };

    assert_int_equal(client_max_priority(&client), 0);
    client.socket_class[0] = '\0';
    assert_int_equal(client_max_priority(&client), 90);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_socket_whose_class_is_gone_gives_no_priority_from_a_rule),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
