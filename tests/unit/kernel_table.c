#include "daemon/hosted/kernel_table.h"

#include <stdio.h>

#include "tests/test.h"

enum {
    ARGUMENT_BYTES = 16
};

struct packet {
    struct report report;
    struct parameter parameter;
    char name[32];
};

static struct reason why;

static struct packet describe(const char *name)
{
    struct packet packet = {
        .report.kernel = { .parameter_count = 1,
                           .argument_bytes = ARGUMENT_BYTES,
                           .max_threads = 64 },
        .parameter = { .offset = 8, .size = 8 },
    };

    snprintf(packet.name, sizeof(packet.name), "%s", name);
    return packet;
}

/* As in a worker's report, the name has no terminating NUL. */
static int add(struct kernel_table *table, struct packet packet)
{
    return kernel_table_add(table, &packet.report,
                            offsetof(struct packet, name) + strlen(packet.name), &why);
}

TEST(kernels_are_found_by_name_and_keep_their_index)
{
    struct kernel_table table = { 0 };
    const struct known_kernel *found;
    char name[32];

    for (int i = 0; i < 100; i++) {
        snprintf(name, sizeof(name), "kernel_%d", 100 - i);
        assert_int_equal(add(&table, describe(name)), 0);
    }
    kernel_table_sort(&table);
    for (int i = 0; i < 100; i++) {
        snprintf(name, sizeof(name), "kernel_%d", 100 - i);
        assert_int_equal(kernel_table_find(&table, name, &found, &why), 0);
        assert_int_equal(found->index, i);
        assert_int_equal(found->kernel.parameters[0].offset, 8);
    }
    kernel_table_clear(&table);
}

TEST(a_missing_kernel_is_named_with_a_guess)
{
    struct kernel_table table = { 0 };
    const struct known_kernel *found;

    kernel_table_sort(&table);
    assert_int_equal(kernel_table_find(&table, "saxpi", &found, &why), -ENOENT);
    assert_string_equal(why.text, "the module has no kernel \"saxpi\"");
    assert_int_equal(add(&table, describe("saxpy")), 0);
    assert_int_equal(kernel_table_find(&table, "saxpi", &found, &why), -ENOENT);
    assert_contains(why.text, "did you mean \"saxpy\"?");
    kernel_table_clear(&table);
}

TEST(reports_that_make_no_sense_are_refused)
{
    struct kernel_table table = { 0 };
    struct packet bad[] = { describe("a"), describe("b"), describe("c"), describe("d") };

    bad[0].report.kernel.parameter_count = 2;
    bad[1].report.kernel.parameter_count = UINT32_MAX;
    bad[2].report.kernel.max_threads = 0;
    bad[3].parameter.size = ARGUMENT_BYTES;
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(add(&table, bad[i]), -EPROTO);
    assert_int_equal(table.count, 0);
    kernel_table_clear(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_are_found_by_name_and_keep_their_index),
        cmocka_unit_test(a_missing_kernel_is_named_with_a_guess),
        cmocka_unit_test(reports_that_make_no_sense_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
