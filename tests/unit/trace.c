#include "client/lab/trace/trace.h"

#include <stdlib.h>

#include "base/hash.h"
#include "tests/test.h"

/* The traces in this file use ' where JSON has ". */
#define HEADER "{'type':'header','format':'gpuarb-trace','version':1}\n"
#define QUEUE "{'type':'queue','name':'camera'}\n"
#define QUEUE_WITH(keys) HEADER "{'type':'queue'," keys "}\n"
#define JOB_WITH(keys) HEADER QUEUE "{'type':'job','queue':'camera'," keys "}\n"
#define STEPS "'steps':[{'kernel_ns':1}]"

/* Every key of version 1. This text never changes: later readers must still accept it. */
static const char version_1[] =
    HEADER "{'type':'queue','name':'camera','device':1,'priority':50,'deadline_ns':5e6,"
           "'on_late':'skip','cu_mask':'0-7,16','out_of_order':true,'busy_poll':true,"
           "'timeout_ns':9,'comment':'urgent'}\n"
           "{'type':'queue','name':'train','device':'GPU-1a','cus':4}\n"
           "{'type':'job','queue':'train','release_ns':7,'count':100,'every_ns':10,'priority':0,"
           "'deadline_ns':3,'cus':2,'steps':[{'kernel_ns':0,'count':10},{'upload_bytes':1},"
           "{'download_bytes':2},{'copy_bytes':3},{'fill_bytes':4}]}\n"
           "{'type':'job','queue':'camera','cu_mask':'3'," STEPS "}\n";

static int read_text(struct trace *trace, const char *text, struct reason *why)
{
    FILE *file = tmpfile();
    int r;

    if (!file)
        fail_msg("no temporary file");
    for (; *text; text++)
        fputc(*text == '\'' ? '"' : *text, file);
    assert_int_equal(fseek(file, 0, SEEK_SET), 0);
    r = trace_read(trace, file, "t.jsonl", why);
    fclose(file);
    return r;
}

static struct trace accepted(const char *text)
{
    struct trace trace;
    struct reason why;

    if (read_text(&trace, text, &why) < 0)
        fail_msg("%s", why.text);
    return trace;
}

static void refused(const char *text, const char *cause)
{
    struct trace trace;
    struct reason why;

    if (read_text(&trace, text, &why) == 0)
        fail_msg("%s was accepted", text);
    assert_contains(why.text, cause);
}

TEST(queues_of_version_1_are_read)
{
    struct trace trace = accepted(version_1);
    const struct trace_queue *camera = &trace.queues[0], *train = &trace.queues[1];

    assert_int_equal(trace.queue_count, 2);
    assert_string_equal(camera->name, "camera");
    assert_string_equal(camera->device, "1");
    assert_int_equal(camera->contract.priority, 50);
    assert_int_equal(camera->contract.deadline_ns, 5000000);
    assert_int_equal(camera->contract.mask.words[0], 0x100ff);
    assert_true(camera->contract.skip_late && camera->contract.out_of_order &&
                camera->contract.busy_poll);
    assert_int_equal(camera->contract.timeout_ns, 9);
    assert_string_equal(train->device, "GPU-1a");
    assert_int_equal(train->contract.priority, 0);
    assert_int_equal(train->contract.cu_count, 4);
    assert_false(train->contract.skip_late || train->contract.out_of_order ||
                 train->contract.busy_poll);
    assert_int_equal(train->job_count, 100);
    trace_free(&trace);
}

TEST(jobs_of_version_1_are_read)
{
    const struct trace_step steps[] = {
        { TRACE_KERNEL, 10, false, 0, .block_ns = TRACE_BLOCK_NS },
        { TRACE_UPLOAD, 1, false, 1, .block_ns = TRACE_BLOCK_NS },
        { TRACE_DOWNLOAD, 1, false, 2, .block_ns = TRACE_BLOCK_NS },
        { TRACE_COPY, 1, false, 3, .block_ns = TRACE_BLOCK_NS },
        { TRACE_FILL, 1, false, 4, .block_ns = TRACE_BLOCK_NS },

    };
    struct trace trace = accepted(version_1);
    const struct trace_series *full = &trace.series[0], *bare = &trace.series[1];

    assert_int_equal(trace.job_count, 101);
    assert_int_equal(full->queue, 1);
    assert_int_equal(full->release_ns, 7);
    assert_int_equal(full->every_ns, 10);
    assert_true(full->terms.has_priority);
    assert_int_equal(full->terms.deadline_ns, 3);
    assert_int_equal(full->terms.cus, 2);
    assert_int_equal(full->step_count, ARRAY_SIZE(steps));
    assert_memory_equal(full->steps, steps, sizeof(steps));
    assert_int_equal(bare->release_ns, 0);
    assert_int_equal(bare->count, 1);
    assert_false(bare->terms.has_priority);
    assert_int_equal(bare->terms.cu_mask->words[0], 8);
    trace_free(&trace);
}

TEST(jobs_are_listed_by_release_then_by_line)
{
    static const int64_t expected[][3] = {
        { 0, 0, 5 }, { 2, 10, 11 }, { 0, 20, 25 }, { 2, 20, 21 }
    };
    struct trace trace =
        accepted(HEADER "{'type':'queue','name':'a','deadline_ns':5}\n" QUEUE
                        "{'type':'job','queue':'a','count':2,'every_ns':20," STEPS "}\n"
                        "{'type':'job','queue':'camera','release_ns':4," STEPS "}\n"
                        "{'type':'job','queue':'a','release_ns':10,'count':2,'every_ns':10,"
                        "'deadline_ns':1," STEPS "}\n");
    struct trace_job **lists = trace_list_jobs(&trace), *jobs = lists[0], *others = lists[1];

    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        assert_ptr_equal(jobs[i].series, &trace.series[expected[i][0]]);
        assert_int_equal(jobs[i].release_ns, expected[i][1]);
        assert_int_equal(jobs[i].deadline_ns, expected[i][2]);
    }
    assert_int_equal(others[0].deadline_ns, 0);
    free(lists);
    trace_free(&trace);
}

TEST(line_ends_and_blank_lines_do_not_matter)
{
    struct trace trace = accepted("\xef\xbb\xbf\r\n" HEADER " \t\r\n{'type':'queue','name':'a'} \r"
                                  "{'type':'job','queue':'a'," STEPS "}");

    assert_int_equal(trace.job_count, 1);
    trace_free(&trace);
    refused(HEADER "\r\n\r\n\r{}", "t.jsonl:5: ");
}

TEST(tenants_guarantees_and_slices_are_read)
{
    struct trace trace = accepted(
        HEADER
        "{'type':'tenant','name':'a'}\n{'type':'tenant','name':'b','weight':7,'cap':8}\n"
        "{'type':'queue','name':'q','tenant':'b','period_ns':1,'budget_ns':2,'weight':3,"
        "'cap':4,'exclusive':true,'overlap':true}\n" QUEUE
        "{'type':'job','queue':'q','steps':[{'kernel_ns':1,'block_ns':5e3,'sliceable':true}]}");
    const struct contract *contract = &trace.queues[0].contract;

    assert_string_equal(trace.tenants[trace.queues[0].tenant - 1].name, "b");
    assert_true(trace.tenants[1].weight == 7 && trace.tenants[1].cap == 8);
    assert_int_equal(trace.queues[1].tenant, 0);
    assert_true(contract->period_ns == 1 && contract->budget_ns == 2);
    assert_true(contract->weight == 3 && contract->cap == 4);
    assert_true(contract->exclusive && contract->overlap);
    assert_true(trace.series[0].steps->sliceable);
    assert_int_equal(trace.series[0].steps->block_ns, 5000);
    trace_free(&trace);
}

TEST(unknown_records_are_passed_over_and_noted)
{
    struct trace trace = accepted(HEADER "{'type':'jbo'}\n{'type':'weather','x':[0.5]}\n" QUEUE);

    assert_int_equal(trace.queue_count, 1);
    assert_int_equal(trace.unknown_records, 2);
    assert_string_equal(trace.first_unknown_record.text,
                        "t.jsonl:2: unknown record type \"jbo\": did you mean \"job\"?");
    trace_free(&trace);
}

TEST(notices_above_the_header_and_the_case_of_types_do_not_matter)
{
    struct trace trace = accepted("Robot, run 3\n# by hand\n```jsonl\n" HEADER QUEUE
                                  "{'type':' JOB ','queue':'camera'," STEPS "}\n```\n");

    assert_true(trace.job_count == 1 && trace.unknown_records == 0);
    trace_free(&trace);
    refused("Name,Start\nk,1\n", "t.jsonl:1: there is no header");
    refused("{\n'traceEvents':[]}", "`gpuarbctl import` reads other formats");
    refused("{'traceEvents':[]}", "`gpuarbctl import` reads other formats");
    refused("\x1f\x8b\x08", "t.jsonl:1: it is gzipped");
    refused(HEADER "Robot\n", "t.jsonl:2: ");
}

TEST(bad_files_are_refused)
{
    refused("", "the file is empty");
    refused(QUEUE, "t.jsonl:1: a trace starts with");
    refused("{'type':'header','format':'gpuarb-trace','version':2,'new':1}", "is version 2");
    refused("{'type':'header','format':'other','version':1}", "gpuarb-trace");
    refused(HEADER HEADER, "t.jsonl:2: a second header");
    refused(HEADER "[1]", "an object with a \"type\"");
    refused(HEADER "{\n'type':'queue'\n}", "one whole object on each line");
}

TEST(bad_queues_are_refused)
{
    refused(QUEUE_WITH("'name':'a','deadline':5"), "t.jsonl:2: unknown key \"deadline\": did you");
    refused(QUEUE_WITH("'priority':1"), "\"name\" is missing");
    refused(QUEUE_WITH("'name':''"), "1 to 63 bytes");
    refused(QUEUE_WITH("'name':'a\\u001b'"), "control character");
    refused(QUEUE_WITH("'name':'a','priority':100"), "above the most allowed, 99");
    refused(QUEUE_WITH("'name':'a','device':-1"), "\"device\"");
    refused(QUEUE_WITH("'name':'a','cu_mask':''"), "mask is empty");
    refused(QUEUE_WITH("'name':'a','cu_mask':'0','cus':1"), "not both");
    refused(QUEUE_WITH("'name':'a','cap':101"), "above the most allowed, 100");
    refused(QUEUE_WITH("'name':'a','tenant':'t'"), "no tenant \"t\" is declared");
    refused(HEADER "{'type':'tenant','name':'t'}\n{'type':'tenant','name':'t'}",
            "already a tenant");
    refused(HEADER QUEUE QUEUE, "t.jsonl:3: there is already a queue \"camera\"");
}

TEST(bad_jobs_are_refused)
{
    refused(HEADER QUEUE "{'type':'job','queue':'camra'," STEPS "}", "did you mean \"camera\"?");
    refused(HEADER "{'type':'job','queue':'camera'," STEPS "}\n" QUEUE, "declared above");
    refused(JOB_WITH("'release_ns':0.5," STEPS), "whole number");
    refused(JOB_WITH("'count':0," STEPS), "\"count\"");
    refused(JOB_WITH("'count':1e15,'every_ns':1e15," STEPS), "104 days");
    refused(JOB_WITH("'steps':[{'fill_bytes':1,'sliceable':true}]"), "only a kernel");
    refused(JOB_WITH("'steps':[{'kernel_ns':1,'block_ns':0}]"), "\"block_ns\"");
    refused(JOB_WITH("'steps':[]"), "\"steps\" is empty");
    refused(JOB_WITH("'steps':[{'count':2}]"), "step 1: give exactly one");
    refused(JOB_WITH("'steps':[{'kernel_ns':1,'fill_bytes':1}]"), "exactly one");
    refused(JOB_WITH("'steps':[{'kernel_ns':1},{'kernel_us':1}]"), "t.jsonl:3: step 2: unknown");
    refused(JOB_WITH("'steps':[{'kernel_ns':1,'count':16384},{'fill_bytes':1}]"), "16385 steps");
}

TEST(damage_is_read_or_refused_with_a_place)
{
    uint64_t seed = 1;

    for (int round = 0; round < 100; round++) {
        char text[sizeof(version_1)];
        struct trace trace;
        struct reason why;

        memcpy(text, version_1, sizeof(text));
        text[random_below(&seed, sizeof(text) - 1)] = (char)random_below(&seed, 256);
        if (read_text(&trace, text, &why) < 0)
            assert_contains(why.text, "t.jsonl:");
        trace_free(&trace);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(queues_of_version_1_are_read),
        cmocka_unit_test(jobs_of_version_1_are_read),
        cmocka_unit_test(jobs_are_listed_by_release_then_by_line),
        cmocka_unit_test(line_ends_and_blank_lines_do_not_matter),
        cmocka_unit_test(tenants_guarantees_and_slices_are_read),
        cmocka_unit_test(unknown_records_are_passed_over_and_noted),
        cmocka_unit_test(notices_above_the_header_and_the_case_of_types_do_not_matter),
        cmocka_unit_test(bad_files_are_refused),
        cmocka_unit_test(bad_queues_are_refused),
        cmocka_unit_test(bad_jobs_are_refused),
        cmocka_unit_test(damage_is_read_or_refused_with_a_place),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
