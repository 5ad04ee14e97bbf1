#include "base/cgroup.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/folder.h"
#include "tests/test.h"

static const struct cgroup_view view = { "self", "." };
static char folder[32];

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");

    if (!file)
        fail_msg("cannot write %s", path);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static int enter_folder(void **state __attribute__((unused)))
{
    static const char *const folders[] = { "pod", "pod/app", "cpu", "cpu/job", "memory" };

    snprintf(folder, sizeof(folder), "/tmp/gpuarb-test-XXXXXX");
    if (!mkdtemp(folder) || chdir(folder) < 0)
        return -1;
    for (size_t i = 0; i < sizeof(folders) / sizeof(*folders); i++)
        mkdir(folders[i], 0700);
    return 0;
}

static int remove_folder(void **state __attribute__((unused)))
{
    return remove_tree(folder);
}

TEST(the_tightest_quota_on_the_way_up_counts)
{
    assert_int_equal(cgroup_cpus(view), UINT64_MAX);
    put("self", "1:name=systemd:/\n0::/pod/app\n");
    put("pod/app/cpu.max", "max 100000\n");
    assert_int_equal(cgroup_cpus(view), UINT64_MAX);
    put("cpu.max", "1600000 100000\n");
    assert_int_equal(cgroup_cpus(view), 16);
    put("pod/cpu.max", "250000 100000\n");
    assert_int_equal(cgroup_cpus(view), 2);
    put("pod/app/cpu.max", "50000 100000\n");
    assert_int_equal(cgroup_cpus(view), 0);
}

TEST(headroom_is_the_least_that_any_ancestor_has_left_beside_its_page_cache)
{
    put("self", "0::/pod/app\n");
    put("pod/app/memory.max", "max\n");
    assert_int_equal(cgroup_memory_headroom(view), UINT64_MAX);
    put("pod/app/memory.high", "500\n");
    put("pod/app/memory.current", "100\n");
    put("pod/memory.max", "1000\n");
    put("pod/memory.current", "950\n");
    put("pod/memory.stat", "anon 920\ninactive_file 20\nactive_file 10\n");
    assert_int_equal(cgroup_memory_limit(view), 500);
    assert_int_equal(cgroup_memory_headroom(view), 80);
}

TEST(version_1_has_a_hierarchy_for_each_controller)
{
    put("self", "5:cpuset:/other\n4:memory:/not/mounted\n3:cpuacct,cpu:/job\n0::/pod\n");
    put("pod/cpu.max", "100000 100000\n");
    put("cpu/cpu.cfs_quota_us", "-1\n");
    put("cpu/cpu.cfs_period_us", "100000\n");
    assert_int_equal(cgroup_cpus(view), UINT64_MAX);
    put("cpu/job/cpu.cfs_quota_us", "150000\n");
    put("cpu/job/cpu.cfs_period_us", "50000\n");
    assert_int_equal(cgroup_cpus(view), 3);

    put("memory/memory.limit_in_bytes", "1000\n");
    put("memory/memory.usage_in_bytes", "700\n");
    put("memory/memory.stat", "active_file 1\ntotal_active_file 100\n");
    assert_int_equal(cgroup_memory_headroom(view), 400);
}

#define folder_test(name) cmocka_unit_test_setup_teardown(name, enter_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(the_tightest_quota_on_the_way_up_counts),
        folder_test(headroom_is_the_least_that_any_ancestor_has_left_beside_its_page_cache),
        folder_test(version_1_has_a_hierarchy_for_each_controller),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
