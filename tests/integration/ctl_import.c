/* `gpuarbctl import` as a user runs it. $GPUARB_TEST_DATA has other programs' real files. */
#include <unistd.h>

#include "tests/integration/ctl.h"

static const char *write_file(const char *name, const char *text)
{
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "we");

    if (!file)
        fail_msg("cannot create %s", path);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
    return path;
}

static const char *write_profile(void)
{
    return write_file("profile", "Start (ns),Duration (ns),Bytes (MB),Device,Strm,Name\n"
                                 "100,900,0.004,A100 (3),7,[CUDA memcpy HtoD]\n"
                                 "2000,50000,,A100 (3),7,\033[31mgemm\n"
                                 "3000,700,0.001,A100 (3),9,[CUDA memset]\n"
                                 "900000,20000,,A100 (3),7,relu\n");
}

TEST(an_imported_profile_replays_live_and_simulated)
{
    const char *trace = scratch_path("trace.jsonl");

    CTL(0, "import", write_profile(), "-o", trace);
    assert_contains(printed.text, "Read an Nsight Systems GPU trace that spans 920 us.");
    assert_contains(printed.text, "Left out: nothing.");
    CTL(0, "replay", trace, "--json");
    assert_int_equal(number_at("runs.0.queues.0.jobs"), 2);
    assert_string_equal(string_at("runs.0.queues.1.name"), "stream9");
    CTL(0, "replay", trace, "--simulate", "--ideal", "--csv", "-");
    assert_contains(printed.text, "stream7,1,899900,899900,919900,,ok");
}

TEST(a_failure_leaves_the_earlier_trace_as_it_was)
{
    const char *trace = write_file("kept.jsonl", "earlier");
    char *text;

    CTL(1, "import", write_file("bad", "Kernel_Name,BeginNs,EndNs\na,1,2\na,x,3\n"), "-o", trace);
    assert_contains(printed.text, "bad:3: BeginNs is \"x\"");
    CTL(2, "import", trace, "-o", trace);
    text = read_file(trace, NULL);
    assert_string_equal(text, "earlier");
    free(text);
}

TEST(wrong_usage_is_named)
{
    const char *profile = write_profile();

    CTL(2, "import", profile);
    assert_contains(printed.text, "-o TRACE");
    CTL(2, "import", profile, "-o", "-", "--json");
    CTL(2, "import", profile, "-o", "-", "--cost", "5");
    assert_contains(printed.text, "--cost: \"5\" is not a duration");
    CTL(2, "import", profile, "-o", "-", "--cost", "5ms,6ms");
    CTL(2, "import", profile, "-o", "-", "--device", "first");
    CTL(1, "import", profile, "-o", "-", "--device", "0");
    assert_contains(printed.text, "no GPU work on device 0");
    CTL(1, "import", profile, "-o", "/dev/full");
    CTL(1, "import", shared_daemon.folder, "-o", "/dev/null");
    assert_contains(printed.text, "Is a directory");
}

static const char *real_file(const char *name)
{
    static char path[PATH_MAX];
    const char *data = getenv("GPUARB_TEST_DATA");

    snprintf(path, sizeof(path), "%s/traces/%s", data ? data : "../shared/data", name);
    if (access(path, R_OK) < 0)
        skip();
    return path;
}

/* The totals were taken with Python's json and csv modules. */
TEST(real_files_keep_every_kernel_and_its_duration)
{
    static const struct {
        const char *name;
        int64_t kernels, kernel_ns, copies;
    } files[] = {
        { "nvidia_h100_bert_small.json.gz", 60, 307197, 1 },
        { "vllm_decode_graph.json.gz", 425, 10674517, 9 },
        { "amd_mi250_minitoy_train.json.gz", 14, 110881, 2 },
        { "v1_mi100_2022_timestamps.csv", 167, 65997735, 0 },
        { "v3_18col_kernel_trace.csv", 7, 795453, 0 },
        { "AzureLLMInferenceTrace_code.csv", 8819, 8819 * (8 * MSEC), 0 },
        { "disb_A.json", 6000 + 7500, (6000 + 7500) * (8 * MSEC), 0 },
    };
    const char *trace = scratch_path("real.jsonl");

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        CTL(0, "import", real_file(files[i].name), "-o", trace, "--cost", "8ms", "--json");
        assert_int_equal(number_at("kernels"), files[i].kernels);
        assert_int_equal(number_at("kernel_ns"), files[i].kernel_ns);
        assert_int_equal(number_at("copies"), files[i].copies);
        CTL(0, "import", real_file(files[i].name), "-o", trace, "--cost", "8ms", "--for", "200ms");
        CTL(0, "replay", trace, "--simulate", "--ideal");
    }
    CTL(1, "import", real_file("cpu_only.json.gz"), "-o", trace);
    assert_contains(printed.text, "no GPU work");
    CTL(1, "import", real_file("v2_mi300x_rounded_timestamps.csv"), "-o", trace);
    assert_contains(printed.text, "rounded away");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_imported_profile_replays_live_and_simulated),
        cmocka_unit_test(a_failure_leaves_the_earlier_trace_as_it_was),
        cmocka_unit_test(wrong_usage_is_named),
        cmocka_unit_test(real_files_keep_every_kernel_and_its_duration),
    };

    return run_on_cpu(tests, NULL);
}
