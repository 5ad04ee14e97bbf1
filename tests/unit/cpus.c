#include "base/cpus.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/test.h"

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");

    if (!file)
        fail_msg("cannot write %s", path);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

TEST(the_tightest_quota_on_the_way_up_counts)
{
    static const char *const made[] = {
        "self", "cpu.max", "pod/cpu.max", "pod/app/cpu.max", "pod/app", "pod",
    };
    char folder[] = "/tmp/gpuarb-test-XXXXXX";

    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder) | mkdir("pod", 0700) | mkdir("pod/app", 0700), 0);
    assert_int_equal(cpus_in_quota("self", "."), UINT_MAX);
    put("self", "1:name=systemd:/\n0::/pod/app\n");
    put("pod/app/cpu.max", "max 100000\n");
    assert_int_equal(cpus_in_quota("self", "."), UINT_MAX);
    put("cpu.max", "1600000 100000\n");
    assert_int_equal(cpus_in_quota("self", "."), 16);
    put("pod/cpu.max", "250000 100000\n");
    assert_int_equal(cpus_in_quota("self", "."), 2);
    put("pod/app/cpu.max", "50000 100000\n");
    assert_int_equal(cpus_in_quota("self", "."), 0);

    for (size_t i = 0; i < sizeof(made) / sizeof(*made); i++)
        assert_int_equal(remove(made[i]), 0);
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_quota_on_the_way_up_counts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
