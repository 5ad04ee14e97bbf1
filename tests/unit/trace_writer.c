#include "client/lab/trace/writer.h"

#include <stdlib.h>

#include "tests/test.h"

static const struct cu_set some_cus = { { 0xf0f } };
static const int64_t first_id = 7;
static const struct trace_step steps[] = {
    { TRACE_UPLOAD, 1, .amount = 4096, .block_ns = TRACE_BLOCK_NS, .took_ns = 900 },
    { TRACE_KERNEL, 3, true, 5000, 2000, .gap_ns = 40 },
};
static const struct trace_receipt receipt = {
    TRACE_LATE, 11, 12, 99, .held_ns = 5, .kernels_ns = 60, .transfers_ns = 20,
};
static const struct contract contract = {
    .priority = -99,
    .deadline_ns = 1,
    .has_mask = true,
    .mask = { { 0xf0f } },
};

static void write_jobs(struct trace_writer *writer, size_t queue)
{
    struct trace_series first = {
        queue,          10,      .terms = { true, -3, 50, .cu_mask = &some_cus },
        .steps = steps, 2,       first_id,
        .leased = true, receipt,
    };
    const struct trace_series loop = {
        queue,
        .count = 4,
        .steps = &(struct trace_step){ .amount = 1, .name = "f<\"\xc3\xa9\">\n\xff" },
        .step_count = 1,
        .after = &first_id,
        .after_count = 1,
        .closed_loop = true,
        .until_ns = 1000,
    };

    first.receipt.held_by = "other";
    first.receipt.cus = &some_cus;
    trace_write_job(writer, &first);
    trace_write_job(writer, &loop);
}

/* Returns a trace with a record of every type. The caller frees it. */
static char *sample(size_t block_count)
{
    struct trace_block *blocks = calloc(block_count, sizeof(*blocks));
    struct trace_queue queue = { "q", "1", .contract = contract, .client = "app", .pid = 42 };
    struct trace_writer writer;
    struct reason why;
    size_t size;
    char *text;
    FILE *file = open_memstream(&text, &size);

    for (uint32_t i = 0; blocks && i < block_count; i++)
        blocks[i] = (struct trace_block){ i, i + 5, i % 8 };
    trace_writer_start(&writer, file,
                       &(struct trace_header){ "Title", "fifo", .origin = "record" });
    trace_write_device(&writer, &(struct trace_device){ 1, 132, "H100", "GPU-1", "cuda" });
    queue.tenant = trace_write_tenant(
        &writer, &(struct trace_tenant){ "lab", .weight = 3, .cap = 4, .min = 2 });
    assert_int_equal(trace_write_tenant(&writer, &(struct trace_tenant){ .name = "lab" }), 1);
    trace_write_queue(&writer, &queue);
    write_jobs(&writer, trace_write_queue(&writer, &queue));
    trace_write_blocks(&writer, &(struct trace_launch){ 1, 7, "spin", 64, blocks, block_count });
    trace_write_dropped(&writer, 9);
    assert_int_equal(trace_writer_close(&writer, &why), 0);
    fclose(file);
    free(blocks);
    return text;
}

static struct trace read_back(char *text, size_t size)
{
    FILE *file = fmemopen(text, size, "r");
    struct trace trace;
    struct reason why;

    if (trace_read(&trace, file, "t", &why) < 0)
        fail_msg("%s", why.text);
    fclose(file);
    return trace;
}

static struct trace read_sample(size_t block_count)
{
    char *text = sample(block_count);
    struct trace trace = read_back(text, strlen(text));

    free(text);
    return trace;
}

TEST(declarations_are_read_back)
{
    struct trace trace = read_sample(1);

    assert_string_equal(trace.header.title, "Title");
    assert_string_equal(trace.header.policy, "fifo");
    assert_int_equal(trace_device_of(&trace, 0)->cus, 132);
    assert_true(trace.tenant_count == 1 && trace.tenants[0].cap == 4);
    assert_string_equal(trace.queues[1].name, "q#2");
    assert_string_equal(trace.queues[1].client, "app");
    assert_memory_equal(&trace.queues[1].contract, &contract, sizeof(contract));
    assert_int_equal(trace.dropped, 9);
    assert_string_equal(trace.cut.text, "");
    assert_int_equal(trace.unknown_records, 0);
    trace_free(&trace);
}

TEST(jobs_are_read_back)
{
    struct trace trace = read_sample(1);
    const struct trace_series *first = &trace.series[0], *loop = &trace.series[1];

    assert_ptr_equal(trace_find_series(&trace, loop->after[0]), first);
    assert_memory_equal(first->steps, steps, sizeof(steps));
    assert_true(first->leased && !first->closed_loop && first->terms.priority == -3);
    assert_true(first->receipt.outcome == TRACE_LATE && first->receipt.grant_ns == 11);
    assert_true(first->receipt.start_ns == 12 && first->receipt.end_ns == 99);
    assert_true(first->receipt.kernels_ns == 60 && first->receipt.transfers_ns == 20);
    assert_string_equal(first->receipt.held_by, "other");
    assert_true(cu_set_equal(first->receipt.cus, &some_cus));
    assert_true(loop->closed_loop && loop->think_ns == 0 && loop->until_ns == 1000);
    assert_int_equal(loop->release_ns, first->release_ns);
    assert_int_equal(loop->receipt.outcome, TRACE_NO_RECEIPT);
    assert_string_equal(loop->steps->name, "f<\"\xc3\xa9\">??");
    trace_free(&trace);
}

TEST(many_blocks_take_several_lines)
{
    struct trace trace = read_sample(20001);
    int64_t seen = 0;

    for (const struct trace_launch *launch = trace.launches;
         launch < trace.launches + trace.launch_count; launch++) {
        assert_true(launch->queue == 1 && launch->job == 7 && launch->threads == 64);
        for (size_t i = 0; i < launch->block_count; i++, seen++)
            assert_true(launch->blocks[i].end_ns == seen + 5 && launch->blocks[i].cu == seen % 8);
    }
    assert_int_equal(seen, 20001);
    trace_free(&trace);
}

TEST(a_file_cut_anywhere_is_read_up_to_the_cut)
{
    char *text = sample(2);
    size_t size = strlen(text), first_job_end = (size_t)(strstr(text, "}}\n") + 2 - text);

    for (size_t cut = strcspn(text, "\n"); cut < size - 1; cut += 3) {
        struct trace trace = read_back(text, cut);

        assert_contains(trace.cut.text, "cut short");
        assert_int_equal(trace.series_count > 0, cut >= first_job_end);
        trace_free(&trace);
    }
    free(text);
}

TEST(a_full_disk_is_reported)
{
    struct trace_writer writer;
    struct reason why;

    assert_int_equal(trace_writer_open(&writer, "/dev/full", &(struct trace_header){ 0 }, &why), 0);
    assert_int_equal(trace_writer_close(&writer, &why), -ENOSPC);
    assert_contains(why.text, "cannot write /dev/full");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(declarations_are_read_back),
        cmocka_unit_test(jobs_are_read_back),
        cmocka_unit_test(many_blocks_take_several_lines),
        cmocka_unit_test(a_file_cut_anywhere_is_read_up_to_the_cut),
        cmocka_unit_test(a_full_disk_is_reported),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
