/*
 * What backend.h promises, checked on the back end that $GPUARB_TEST_BACKEND names (default: cpu).
 */
#include "tests/backend/conformance.h"

#include <stdio.h>
#include <stdlib.h>

TEST(the_device_is_described)
{
    assert_true(device.uuid[0] && device.name[0] && device.architecture[0]);
    assert_in_range(device.cus.count, 1, CU_MAX);
    assert_true(device.cus.granule <= device.cus.count);
    assert_true(device.priority_levels >= 1);
    assert_true(device.max_streams >= 2);
    for (int i = 0; i < 3; i++)
        assert_true(device.max_grid[i] >= UINT16_MAX && device.max_block[i] >= 64);
    assert_true(device.max_shared_bytes >= 48 * KIB);
    assert_in_range(device.memory_granule, 1, device.memory_bytes);
    assert_true(device.copy_piece_bytes > 0);
}

TEST(graphs_come_whole_or_not_at_all)
{
    assert_true(!backend->graph_create == !backend->graph_update);
    assert_true(!backend->graph_create == !backend->graph_destroy);
}

TEST(there_is_no_device)
{
    skip();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_device_is_described),
        RIG_TEST(graphs_come_whole_or_not_at_all),
    };
    const struct CMUnitTest absent[] = { cmocka_unit_test(there_is_no_device) };
    const char *name = getenv("GPUARB_TEST_BACKEND");
    struct reason why;
    int r = rig_open(name ? name : "cpu", &(struct backend_options){ .cpu_cus = 4 }, &why), failed;

    if (r < 0) {
        fprintf(stderr, "%s\n", why.text);
        return r == -ENODEV ? cmocka_run_group_tests(absent, NULL, NULL) : EXIT_FAILURE;
    }
    printf("%s: %s (%s), %u CUs\n", backend->name, device.name, device.architecture,
           device.cus.count);
    cmocka_set_test_filter(getenv("GPUARB_TEST_FILTER"));
    failed = cmocka_run_group_tests_name("device", tests, NULL, NULL);
    failed += test_memory();
    failed += test_modules();
    failed += test_arithmetic();
    failed += test_streams();
    failed += test_graphs();
    rig_close();
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
