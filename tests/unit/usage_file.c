#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/usage/compaction.h"
#include "daemon/usage/file.h"
#include "tests/folder.h"
#include "tests/test.h"

#define HOUR INT64_C(3600000)
#define DAY (24 * HOUR)
#define NOW (20000 * DAY)

static char folder[] = "/tmp/gpuarb-test-XXXXXX", path[64];
static struct reason why;

static struct usage_record job_at(int64_t start_ms, const char *tenant, const char *queue)
{
    return (struct usage_record){ start_ms, start_ms + 30000, 0, { 1000, 7, 1, 0 }, tenant, "",
                                  queue };
}

static int append(int count)
{
    struct usage_record record = job_at(NOW, "robot", "camera");
    struct usage_table table;
    int r;

    usage_table_init(&table);
    for (int i = 0; i < count; i++)
        assert_int_equal(usage_table_add(&table, i, &record), 0);
    r = usage_file_append(path, &table, NOW, false, &why);
    usage_table_clear(&table);
    return r;
}

static int count_jobs(void *sum, const struct usage_record *record)
{
    *(uint64_t *)sum += record->amounts.jobs;
    return 0;
}

static uint64_t stored_jobs(uint64_t expected_damage)
{
    uint64_t jobs = 0, damaged = 0;

    assert_int_equal(usage_file_read(path, count_jobs, &jobs, &damaged, &why), 0);
    assert_int_equal(damaged, expected_damage);
    return jobs;
}

static struct stat status(void)
{
    struct stat file;

    assert_int_equal(stat(path, &file), 0);
    return file;
}

static FILE *create_file(void)
{
    FILE *out = fopen(path, "we");

    if (!out)
        abort();
    return out;
}

static int remove_file(void **state)
{
    (void)state;
    unlink(path);
    return 0;
}

TEST(a_file_cut_at_any_byte_loses_only_its_last_line)
{
    const off_t header = sizeof("gpuarb-usage 1");
    off_t whole, line;

    assert_int_equal(append(2), 0);
    whole = status().st_size;
    line = (whole - header) / 2;
    for (off_t size = 0; size <= whole; size++) {
        uint64_t jobs = 0, damaged = 0;

        unlink(path);
        assert_int_equal(append(2), 0);
        assert_int_equal(truncate(path, size), 0);
        assert_int_equal(append(1), 0);
        assert_int_equal(usage_file_read(path, count_jobs, &jobs, &damaged, &why), 0);
        assert_int_equal(jobs, 1 + MAX(size + 1 - header, 0) / line);
    }
}

TEST(a_write_that_does_not_fit_leaves_nothing_to_count_twice)
{
    struct rlimit limit, tight;
    int r;

    assert_int_equal(append(1), 0);
    getrlimit(RLIMIT_FSIZE, &limit);
    tight = (struct rlimit){ 1000, limit.rlim_max };
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &tight);
    r = append(100);
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_int_equal(r, -EFBIG);
    assert_int_equal(append(100), 0);
    assert_int_equal(stored_jobs(0), 101);
}

TEST(a_later_version_and_a_link_are_left_alone)
{
    FILE *out = create_file();

    fputs("gpuarb-usage 2\n", out);
    fclose(out);
    assert_int_equal(append(1), -ENOTSUP);
    assert_contains(why.text, "version 2");
    assert_int_equal(status().st_size, 15);
    assert_int_equal(status().st_mode & 0777, 0600);

    unlink(path);
    assert_int_equal(symlink("elsewhere", path), 0);
    assert_int_equal(append(1), -ELOOP);
}

TEST(a_full_file_shrinks_and_keeps_its_totals)
{
    FILE *out = create_file();
    uint64_t jobs = 0;

    for (size_t size = 0; size < USAGE_FILE_MAX; jobs++) {
        struct usage_record record =
            job_at(NOW - (int64_t)jobs * 10000, "a-tenant-whose-long-name-fills-the-file-sooner",
                   "a-queue-whose-long-name-fills-the-file-sooner");

        size += usage_record_print(&record, out);
    }
    fclose(out);
    assert_int_equal(append(1), 0);
    assert_true((uint64_t)status().st_size < USAGE_FILE_MAX / 2);
    assert_int_equal(status().st_mode & 0777, 0600);
    assert_int_equal(stored_jobs(0), jobs + 1);
}

static uint64_t jobs_of(const struct usage_table *table, const char *tenant, const char *queue)
{
    uint64_t jobs = 0;

    list_for_each (entry, &table->entries, struct usage_entry, in_table)
        if (strcmp(entry->record.tenant, tenant) == 0 && strcmp(entry->record.queue, queue) == 0)
            jobs += entry->record.amounts.jobs;
    return jobs;
}

TEST(a_flood_of_names_costs_only_the_names_of_that_tenants_smallest_queues)
{
    struct usage_record record;
    struct compaction compaction;
    char name[32];

    compaction_begin(&compaction, NOW);
    for (int i = 0; i < 5000; i++) {
        snprintf(name, sizeof(name), "queue-%d", i);
        record = job_at(NOW - HOUR / 2, "flood", name);
        record.amounts.gpu_ns += i == 4000;
        compaction_add(&compaction, &record);
    }
    for (int day = 1; day <= 100; day++) {
        record = job_at(NOW - day * DAY, "robot", "camera");
        compaction_add(&compaction, &record);
    }
    assert_int_equal(compaction_fit(&compaction, 30000), 0);
    assert_int_equal(jobs_of(&compaction.table, "robot", "camera"), 100);
    assert_int_equal(jobs_of(&compaction.table, "flood", "queue-4000"), 1);
    assert_int_equal(jobs_of(&compaction.table, "flood", OTHER_QUEUES), 5000 - 256);

    /* When merging is not enough, the oldest records go. */
    assert_int_equal(compaction_fit(&compaction, 2000), 0);
    record = list_first(&compaction.table.entries, struct usage_entry, in_table)->record;
    assert_in_range(record.start_ms, NOW - 40 * DAY, NOW - 10 * DAY);
    assert_int_equal(jobs_of(&compaction.table, "flood", "queue-4000"), 1);
    usage_table_clear(&compaction.table);
}

TEST(the_parts_of_a_record_add_up_to_the_whole)
{
    struct usage_record before = job_at(NOW, "robot", "camera"), after = before;

    usage_record_clip(&before, 0, NOW + 10000);
    usage_record_clip(&after, NOW + 10000, INT64_MAX);
    assert_int_equal(before.amounts.gpu_ns, 333);
    assert_int_equal(after.amounts.gpu_ns, 667);
    assert_int_equal(before.amounts.jobs + after.amounts.jobs, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_file_cut_at_any_byte_loses_only_its_last_line, remove_file),
        cmocka_unit_test_teardown(a_write_that_does_not_fit_leaves_nothing_to_count_twice,
                                  remove_file),
        cmocka_unit_test_teardown(a_later_version_and_a_link_are_left_alone, remove_file),
        cmocka_unit_test_teardown(a_full_file_shrinks_and_keeps_its_totals, remove_file),
        cmocka_unit_test(a_flood_of_names_costs_only_the_names_of_that_tenants_smallest_queues),
        cmocka_unit_test(the_parts_of_a_record_add_up_to_the_whole),
    };
    int failed;

    if (!mkdtemp(folder))
        return EXIT_FAILURE;
    snprintf(path, sizeof(path), "%s/usage.tsv", folder);
    failed = cmocka_run_group_tests(tests, NULL, NULL);
    remove_tree(folder);
    return failed;
}
