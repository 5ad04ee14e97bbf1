/* `gpuarbctl report`: its command line and its JSON for Perfetto. tests/report/ has the page. */
#include <string.h>
#include <unistd.h>

#include "tests/integration/ctl.h"

#define HEADER "{'type':'header','format':'gpuarb-trace','version':1}\n"
#define JOB "{'type':'job','steps':[{'kernel_ns':1000,'name':'gemm<float>'}],"

static const char robot[] = HEADER
    "{'type':'queue','name':'cam\\'era','deadline_ns':5000,'out_of_order':true}\n" JOB
    "'queue':'cam\\'era','release_ns':1000,'receipt':{'outcome':'ok','start_ns':1500,'end_ns':4001,"
    "'held_ns':500,'held_by':'train','cu_mask':'0-1'}}\n" JOB
    "'queue':'cam\\'era','release_ns':2000,'receipt':{'outcome':'late','start_ns':3000,"
    "'end_ns':9000}}\n" JOB
    "'queue':'cam\\'era','release_ns':9000,'receipt':{'outcome':'failed'}}\n"
    "{'type':'blocks','queue':'cam\\'era','blocks':[[1600,3000,1],[1500,2000,1],[2000,4000,1]]}\n";

/* Single quotes become double ones. */
static const char *write_trace(const char *name, const char *text)
{
    FILE *file = fopen(scratch_path(name), "we");

    if (!file)
        fail_msg("cannot write %s", name);
    for (; *text; text++)
        fputc(*text == '\'' ? '"' : *text, file);
    assert_int_equal(fclose(file), 0);
    return scratch_path(name);
}

static double number_in(const cJSON *object, const char *key)
{
    return cJSON_GetNumberValue(cJSON_GetObjectItem(object, key));
}

static const char *text_in(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(cJSON_GetObjectItem(object, key));
}

/* Returns the printed events, one on each line. */
static const char *list_events(void)
{
    static char text[4096];
    FILE *list = fmemopen(text, sizeof(text), "w");
    cJSON *root = cJSON_Parse(printed.text);
    const cJSON *event, *events = cJSON_GetObjectItem(root, "traceEvents");

    cJSON_ArrayForEach (event, events) {
        char phase = *text_in(event, "ph");

        fprintf(list, "%g/%g ", number_in(event, "pid"), number_in(event, "tid"));
        if (phase == 'M')
            fprintf(list, "is %s", text_in(cJSON_GetObjectItem(event, "args"), "name"));
        else
            fprintf(list, "%s at %g", text_in(event, "name"), number_in(event, "ts"));
        fprintf(list, phase == 'X' ? " for %g\n" : "\n", number_in(event, "dur"));
    }
    cJSON_Delete(root);
    fclose(list);
    return text;
}

TEST(perfetto_gets_slices_that_never_overlap_on_a_thread)
{
    CTL(0, "report", write_trace("robot.jsonl", robot), "--perfetto", "-");
    assert_string_equal(list_events(), "1/1 is robot.jsonl\n"
                                       "1/2 is cam\"era\n"
                                       "1/3 is cam\"era, waiting\n"
                                       "1/3 waiting at 1 for 0.5\n"
                                       "1/2 cam\"era at 1.5 for 2.501\n"
                                       "1/3 waiting at 2 for 1\n"
                                       "1/4 is cam\"era\n"
                                       "1/4 cam\"era at 3 for 6\n"
                                       "1/2 missed at 7\n"
                                       "1/2 failed at 9\n"
                                       "5/5 is robot.jsonl, device 0\n"
                                       "5/6 is CU 1\n"
                                       "5/6 cam\"era at 1.5 for 0.5\n"
                                       "5/7 is CU 1\n"
                                       "5/7 cam\"era at 1.6 for 1.4\n"
                                       "5/6 cam\"era at 2 for 2\n");
    assert_non_null(
        strstr(printed.text, "\"latency_ns\":3001,\"deadline_ns\":6000,\"held_ns\":500"));
}

TEST(runs_of_one_name_are_numbered)
{
    const char *trace = write_trace("robot.jsonl", robot);

    CTL(0, "report", trace, trace, "--perfetto", "-");
    assert_contains(list_events(), "1/1 is 1: robot.jsonl\n");
    assert_contains(list_events(), "8/8 is 2: robot.jsonl\n");
}

TEST(a_page_is_written_and_counted)
{
    const char *trace = write_trace("robot.jsonl", robot), *path = scratch_path("robot.html");
    char *page;

    CTL(0, "report", trace, trace, "-o", path, "--json");
    assert_int_equal(number_at("runs"), 2);
    assert_int_equal(number_at("jobs"), 6);
    assert_int_equal(number_at("blocks"), 6);
    page = read_file(path, NULL);
    assert_contains(page, "\"gemm\\u003cfloat>\"");
    assert_null(strstr(page, "\nimport "));
    free(page);
}

TEST(a_trace_with_no_results_is_simulated)
{
    CTL(0, "report",
        write_trace("plan.jsonl", HEADER "{'type':'queue','name':'a'}\n" JOB "'queue':'a'}\n"),
        "--perfetto", "-");
    assert_contains(printed.text, "plan.jsonl has no results, so it was simulated");
    assert_contains(printed.text, "\"outcome\":\"ok\"");
}

TEST(one_that_cannot_be_simulated_shows_its_releases)
{
    CTL(0, "report",
        write_trace("plan.jsonl",
                    HEADER "{'type':'queue','name':'a','cus':1000}\n" JOB "'queue':'a'}\n"),
        "--perfetto", "-");
    assert_contains(printed.text, "cannot be simulated: ");
    assert_contains(printed.text, "\"released\"");
}

TEST(mistakes_in_usage_are_named)
{
    const char *trace = write_trace("robot.jsonl", robot);

    CTL(2, "report", trace);
    assert_contains(printed.text, "needs -o FILE.html");
    CTL(2, "report", trace, "-o", trace);
    assert_contains(printed.text, "--output would overwrite the trace");
    CTL(2, "report", trace, "-o", "-", "--perfetto", "-");
    assert_contains(printed.text, "the same file");
    CTL(2, "report", trace, "-o", "-", "--json");
    assert_contains(printed.text, "cannot share standard output");
}

TEST(a_name_that_promises_another_format_is_refused)
{
    static const struct {
        const char *option, *name;
        int status;
    } cases[] = {
        { "-o", "figure.pdf", 2 },
        { "-o", "figure.PNG", 2 },
        { "-o", "page.json", 2 },
        { "-o", "page.html.gz", 2 },
        { "--perfetto", "run.html", 2 },
        { "--perfetto", "run.jsonl", 2 },
        { "--perfetto", "run.pftrace", 2 },
        { "--perfetto", "run.json", 0 },
        { "-o", "page.HTM", 0 },
        { "-o", "page", 0 },
        { "-o", "page.2031", 0 },
        { "-o", "tmp.Zq3xkP", 0 },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CTL(cases[i].status, "report", write_trace("robot.jsonl", robot), cases[i].option,
            scratch_path(cases[i].name));
        assert_int_equal(access(scratch_path(cases[i].name), F_OK), cases[i].status ? -1 : 0);
        if (cases[i].status)
            assert_contains(printed.text, "so name the file .");
    }
}

TEST(a_bad_trace_leaves_no_page)
{
    static const struct {
        const char *trace, *cause;
    } cases[] = {
        { HEADER "{'type':'queue'}\n", "bad.jsonl:2: " },
        { HEADER "{'type':'queue','name':'a'}\n", "bad.jsonl has no jobs" },
        { HEADER "{'type':'queue','name':'a'}\n" JOB "'queue':'a','count':10000001}\n",
          "at most 10000000 jobs" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CTL(1, "report", write_trace("bad.jsonl", cases[i].trace), "-o", scratch_path("bad.html"));
        assert_contains(printed.text, cases[i].cause);
        assert_int_equal(access(scratch_path("bad.html"), F_OK), -1);
    }
}

TEST(a_full_disk_is_a_failure)
{
    CTL(1, "report", write_trace("robot.jsonl", robot), "-o", "/dev/full");
    assert_contains(printed.text, "/dev/full");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(perfetto_gets_slices_that_never_overlap_on_a_thread),
        cmocka_unit_test(runs_of_one_name_are_numbered),
        cmocka_unit_test(a_page_is_written_and_counted),
        cmocka_unit_test(a_trace_with_no_results_is_simulated),
        cmocka_unit_test(one_that_cannot_be_simulated_shows_its_releases),
        cmocka_unit_test(mistakes_in_usage_are_named),
        cmocka_unit_test(a_name_that_promises_another_format_is_refused),
        cmocka_unit_test(a_bad_trace_leaves_no_page),
        cmocka_unit_test(a_full_disk_is_a_failure),
    };

    return run_on_cpu(tests, NULL);
}
