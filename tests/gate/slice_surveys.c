/* What processes that gpuarb does not manage, as NVML shows them, do to the time slices. */
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/gate/slice_rig.h"

#define BECAUSE_UNMANAGED "a busy unmanaged process"

/* Above any pid that Linux gives out. */
enum {
    STRANGER = 5000000,
    FOREIGN_TOP,
    FOREIGN_LOW,
};

/* Lists the process. Returns its entry among the samples of use. */
static struct nvml_use *nvml_add(int list, pid_t pid, unsigned percent)
{
    struct nvml_use *sample = &nvml->use.samples[nvml->use.count];

    *sample = (struct nvml_use){ .pid = (unsigned)pid, .compute_percent = percent };
    nvml->use.count++;
    nvml->lists[list].processes[nvml->lists[list].count].pid = (unsigned)pid;
    nvml->lists[list].count++;
    return sample;
}

/* An idle GPU is not surveyed, so the low program has a kernel that runs on. */
static struct pair start_busy_pair(void)
{
    struct pair pair = start_pair();

    ask(pair.low, "plain block");
    return pair;
}

static struct pair start_listed_pair(void)
{
    struct pair pair = start_busy_pair();

    nvml_add(LIST_COMPUTE, pair.top->pid, 20);
    nvml_add(LIST_COMPUTE, pair.low->pid, 80);
    return pair;
}

/* The daemon asks again only after it has judged the last answer. */
static void await_surveys(unsigned count)
{
    unsigned reads = nvml->use.reads;

    await_true(nvml->use.reads > reads + count);
}

static void await_slices(int top_us, int low_us)
{
    await_slice("top", top_us, BECAUSE_TOP);
    await_slice("low", low_us, low_us == SHORT_SLICE ? BECAUSE_BELOW : BECAUSE_UNMANAGED);
}

/* Any child of the daemon, which in these tests has no worker. 0 if there is none. */
static pid_t survey_helper(void)
{
    pid_t child = 0;
    glob_t found;

    assert_int_equal(glob("/proc/[0-9]*/stat", GLOB_NOSORT, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *file = fopen(found.gl_pathv[i], "re");
        char line[256];
        const char *name_end = file && fgets(line, sizeof(line), file) ? strrchr(line, ')') : NULL;

        if (name_end && strtol(name_end + strlen(") S"), NULL, 10) == shared_daemon.pid)
            child = (pid_t)strtol(line, NULL, 10);
        if (file)
            fclose(file);
    }
    globfree(&found);
    return child;
}

TEST(an_idle_process_shortens_only_the_long_slice)
{
    start_listed_pair();
    await_surveys(1);
    await_slices(LONG_SLICE, SHORT_SLICE);
    nvml_add(LIST_GRAPHICS, STRANGER, 0);
    await_slices(SHARED_LONG_SLICE, SHORT_SLICE);
    nvml->lists[LIST_GRAPHICS].count = 0;
    await_slices(LONG_SLICE, SHORT_SLICE);
}

TEST(a_light_process_does_not_end_the_short_slice)
{
    start_listed_pair();
    nvml_add(LIST_GRAPHICS, STRANGER, 20);
    await_surveys(3);
    assert_true(status_shows("low", SHORT_SLICE, BECAUSE_BELOW));
    await_slices(SHARED_LONG_SLICE, SHORT_SLICE);
}

TEST(a_busy_process_ends_the_short_slice_until_it_is_idle)
{
    struct pair pair = start_listed_pair();
    struct nvml_use *stranger = nvml_add(LIST_COMPUTE, STRANGER, 80);

    await_slices(SHARED_LONG_SLICE, DEFAULT_SLICE);
    stranger->compute_percent = 0;
    ask(pair.low, "unblock; sync");
    await_true(pacing_of(pair.low) == UNPACED);
    await_slices(SHARED_LONG_SLICE, SHORT_SLICE);
}

TEST(a_process_whose_use_is_unknown_counts_as_busy)
{
    nvml->use.result = NVML_ERROR_NOT_SUPPORTED;
    start_listed_pair();
    await_surveys(1);
    await_slices(LONG_SLICE, SHORT_SLICE);
    nvml_add(LIST_COMPUTE, STRANGER, 0);
    await_slices(SHARED_LONG_SLICE, DEFAULT_SLICE);
}

TEST(with_the_pids_of_another_namespace_processes_are_counted)
{
    start_busy_pair();
    nvml_add(LIST_COMPUTE, FOREIGN_TOP, 20);
    nvml_add(LIST_COMPUTE, FOREIGN_LOW, 80);
    await_surveys(2);
    await_slices(LONG_SLICE, SHORT_SLICE);
    nvml_add(LIST_COMPUTE, STRANGER, 0);
    await_slices(SHARED_LONG_SLICE, DEFAULT_SLICE);
}

TEST(without_nvml_a_light_process_is_assumed_and_the_log_says_so)
{
    daemon_stop(&shared_daemon);
    start_daemon_without_nvml();
    start_busy_pair();
    await_true(times_logged(&shared_daemon, "cannot see unmanaged GPU processes") == 1);
    await_slices(SHARED_LONG_SLICE, SHORT_SLICE);
}

TEST(the_helper_runs_only_while_one_program_outranks_another)
{
    struct gated_program *low = JOINED("low", NULL), *top;

    JOINED("peer", NULL);
    await_slice("low", DEFAULT_SLICE, BECAUSE_UNRANKED);
    ask(low, "plain 1000 x20; sync");
    assert_int_equal(survey_helper(), 0);

    top = JOINED("top", "--priority", "50");
    ask(low, "plain block");
    await_true(nvml->use.reads > 0);
    assert_int_not_equal(survey_helper(), 0);
    assert_int_equal(program_finish(top), 0);
    await_true(survey_helper() == 0);
}

TEST(the_daemon_outlives_its_helper)
{
    pid_t helper;

    start_listed_pair();
    await_slices(LONG_SLICE, SHORT_SLICE);
    helper = survey_helper();
    assert_true(helper > 0);
    kill(helper, SIGKILL);
    await_true(times_logged(&shared_daemon, "the process that asks NVML has died") == 1);
    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SLICED_TEST(an_idle_process_shortens_only_the_long_slice),
        SLICED_TEST(a_light_process_does_not_end_the_short_slice),
        SLICED_TEST(a_busy_process_ends_the_short_slice_until_it_is_idle),
        SLICED_TEST(a_process_whose_use_is_unknown_counts_as_busy),
        SLICED_TEST(with_the_pids_of_another_namespace_processes_are_counted),
        SLICED_TEST(without_nvml_a_light_process_is_assumed_and_the_log_says_so),
        SLICED_TEST(the_helper_runs_only_while_one_program_outranks_another),
        SLICED_TEST(the_daemon_outlives_its_helper),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
