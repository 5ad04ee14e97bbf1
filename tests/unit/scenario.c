/* Scenarios before they run: configs, masks, and fitting them to a device. */
#include <gpuarb_plugin.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "client/lab/scenario/fit.h"
#include "tests/test.h"

#define LIMITS "'name':'n','max_iterations':5,'max_time':2,'gpu_device_id':0"
#define ENTRY "'log_name':'l','thread_count':1,'block_count':1,'filename':'own.so'"
#define STOCK(library) "'filename':'./bin/" library ".so'"

static struct scenario_config config;
static struct reason why;

/* Single quotes stand for double ones. */
static int parse_text(const char *text)
{
    char *copy = strdup(text);
    int r;

    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    scenario_config_free(&config);
    r = scenario_config_parse(&config, copy, &why);
    free(copy);
    return r;
}

/* The first of repeated keys counts, so these override the defaults that follow them. */
static int parse(const char *top, const char *first, const char *second)
{
    char text[2048];

    snprintf(text, sizeof(text), "{%s,'plugins':[{%s," ENTRY "},{%s," ENTRY "}]," LIMITS "}",
             top ? top : "'comment':0", first ? first : "'comment':0",
             second ? second : "'comment':0");
    return parse_text(text);
}

static void must(int r)
{
    if (r < 0)
        fail_msg("%s", why.text);
}

static int parse_masks(const char *first, const char *second)
{
    char keys[2][256];

    snprintf(keys[0], sizeof(keys[0]), "'compute_unit_mask':%s", first);
    snprintf(keys[1], sizeof(keys[1]), "'compute_unit_mask':%s", second);
    return parse(NULL, keys[0], keys[1]);
}

TEST(the_plugin_header_has_the_frameworks_layout)
{
    if (sizeof(void *) != 8)
        skip();
    assert_int_equal(sizeof(PluginFunctions), 48);
    assert_int_equal(offsetof(PluginFunctions, copy_out), 24);
    assert_int_equal(offsetof(PluginFunctions, get_name), 40);
    assert_int_equal(sizeof(InitializationParameters), 64);
    assert_int_equal(offsetof(InitializationParameters, grid_dim), 20);
    assert_int_equal(offsetof(InitializationParameters, compute_unit_mask), 44);
    assert_int_equal(sizeof(DeviceInformation), 296);
    assert_int_equal(offsetof(DeviceInformation, warp_size), 280);
    assert_int_equal(sizeof(TimingInformation), 32);
    assert_int_equal(sizeof(KernelTimes), 56);
    assert_int_equal(offsetof(KernelTimes, block_count), 12);
    assert_int_equal(offsetof(KernelTimes, block_times), 48);
}

TEST(entries_inherit_what_they_do_not_set)
{
    const struct scenario_entry *a, *b;

    must(parse(NULL, "'max_iterations':-1,'max_time':0,'release_time':-3,'thread_count':[8,4.9]",
               "'max_iterations':0,'max_time':0.25,'job_deadline':1e-12,'period':0.5,"
               "'priority':-7,'initialization_delay':1e300,'block_count':1e12"));
    a = &config.entries[0], b = &config.entries[1];
    assert_int_equal(a->max_iterations, 5);
    assert_int_equal(a->max_time_ns, 2 * SEC);
    assert_int_equal(a->release_ns, 0);
    assert_memory_equal(a->work.threads, ((int64_t[]){ 8, 4, 1 }), sizeof(a->work.threads));
    assert_int_equal(b->max_iterations, 0);
    assert_int_equal(b->max_time_ns, 250 * MSEC);
    assert_int_equal(b->deadline_ns, 1);
    assert_int_equal(b->period_ns, 500 * MSEC);
    assert_int_equal(b->priority, -7);
    assert_int_equal(b->initialization_delay_ns, JSON_INTEGER_MAX);
    assert_int_equal(b->work.blocks[0], INT32_MAX);
    assert_string_equal(a->name, "own");
    assert_string_equal(b->name, "own#2");
}

TEST(it_is_as_lax_as_the_framework)
{
    must(parse("'comment':[1],'comment':{},'comment2':'a\tb','name':'first','max_time2':[]",
               "'label:':5," STOCK("mandelbrot") ",'additional_info':{'Image_Width':7.5,'x':1}",
               STOCK("dummy_streams") ",'additional_info':{'stream_count':0}"));
    assert_string_equal(config.name, "first");
    assert_null(config.entries[0].label);
    assert_memory_equal(config.entries[0].work.values, ((int64_t[]){ 7, 1000 }), 16);
    must(parse_text("{" LIMITS ",'plugins':[{" ENTRY "}]} and some words"));

    must(parse(NULL, STOCK("dummy_lock_gpu") ",'compute_unit_mask':'00'", NULL));
    assert_int_equal(cu_set_count(&config.entries[0].mask.off), 0);
}

TEST(a_long_label_is_cut_between_characters)
{
#define NINE_WIDE "\u65e5\u672c\u8a9e\u65e5\u672c\u8a9e\u65e5\u672c\u8a9e"
    const char *label = "'label':'" NINE_WIDE NINE_WIDE NINE_WIDE "'";

    must(parse(NULL, label, label));
    assert_string_equal(config.entries[1].name, NINE_WIDE NINE_WIDE "#2");
}

TEST(pinning_starts_after_core_0_and_wraps)
{
    cpu_set_t allowed;
    int cores[CPU_SETSIZE] = { 0 }, count = 0, first;

    assert_int_equal(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &allowed))
            cores[count++] = core;
    first = cores[0] == 0;
    must(parse("'pin_cpus':true", "'cpu_core':99999", NULL));
    assert_int_equal(config.entries[0].cpu_core, cores[first % MAX(count, 1)]);
    assert_int_equal(config.entries[1].cpu_core, cores[(first + 1) % MAX(count, 1)]);
}

TEST(a_refusal_names_the_key)
{
    static const struct {
        const char *top, *entry, *words;
    } cases[] = {
        { "'max_iteration':1", NULL, "\"max_iteration\": did you mean \"max_iterations\"?" },
        { "'Name':'x'", NULL, "unknown key \"Name\"" },
        { "'max_iterations':-1", NULL, "\"max_iterations\": -1 is below" },
        { "'max_time':'1s'", NULL, "\"max_time\": expected a number of seconds" },
        { "'use_processes':1", NULL, "\"use_processes\": expected true or false" },
        { "'base_result_directory':1", NULL, "\"base_result_directory\"" },
        { "'plugins':[]", NULL, "\"plugins\" is empty" },
        { "'plugins':[3]", NULL, "plugins[0]: expected an object" },
        { "'plugins':[{'filename':'f','log_name':'l'}]", NULL, "\"thread_count\" is missing" },
        { "'name':'n',", NULL, "line 1: not valid JSON" },
        { "'sync_every_iteration':true", "'max_iterations':-1", "plugins[1]: \"max_iterations\"" },
        { NULL, "'deadline':1", "plugins[1]: unknown key \"deadline\"" },
        { NULL, "'filename':''", "\"filename\" is empty" },
        { NULL, STOCK("mandlebrot"), "did you mean \"./bin/mandelbrot.so\"?" },
        { NULL, "'job_deadline':0", "\"job_deadline\": it must be above 0" },
        { NULL, "'period':-1", "\"period\"" },
        { NULL, "'priority':100", "\"priority\"" },
        { NULL, "'cpu_core':99999", "\"cpu_core\"" },
        { NULL, "'cpu_core':-2", "\"cpu_core\"" },
        { NULL, "'thread_count':0.5", "\"thread_count\"" },
        { NULL, "'block_count':[1,1,1,1]", "\"block_count\"" },
        { NULL, "'block_count':['1']", "\"block_count\"" },
        { NULL, STOCK("timer_spin"), "\"additional_info\" is missing" },
        { NULL, STOCK("timer_spin") ",'additional_info':'5'", "\"additional_info\": expected" },
        { NULL, STOCK("timer_spin") ",'block_count':[2,2]", "\"block_count\"" },
        { NULL, STOCK("mandelbrot") ",'thread_count':[2,2]", "\"thread_count\"" },
        { NULL, STOCK("matrix_multiply") ",'thread_count':[64,32]", "not 2048" },
        { NULL, STOCK("vector_add"), "\"vector_length\" is missing" },
        { NULL, STOCK("mandelbrot") ",'additional_info':4", "expected an object" },
        { NULL, STOCK("huge_kernels") ",'additional_info':{'kernel_selection':'mul'}",
          "\"kernel_selection\"" },
        { NULL, STOCK("memory_copy") ",'additional_info':{'buffer_size':1,'copy_subdivisions':2}",
          "\"buffer_size\"" },
        { NULL, STOCK("stream_actions") ",'additional_info':[]", "an array of actions" },
        { NULL,
          STOCK("stream_actions") ",'additional_info':[{'action':'synchronize'},"
                                  "{'action':'kernel','matrix_width':1,'block_dims':[1]}]",
          "\"additional_info\"[1]: \"block_dims\"" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_true(parse(cases[i].top, NULL, cases[i].entry) < 0);
        assert_contains(why.text, cases[i].words);
    }
}

/* The expected mask words are those that the framework's own parser produces. */
TEST(masks_run_from_the_left_and_leave_the_rest_on)
{
    static const struct {
        const char *text;
        uint64_t low;
    } cases[] = {
        { "''", 0xffffffffffffffff },
        { "[]", 0xffffffffffffffff },
        { "[false,true]", 0xfffffffffffffffe },
        { "'10'", 0xfffffffffffffffd },
        { "'0011'", 0xfffffffffffffffc },
        { "'0x1'", 0xfffffffffffffff1 },
        { "'0x10'", 0xffffffffffffff01 },
        { "'0x01'", 0xffffffffffffff10 },
        { "'0xDEADbeef'", 0xfffffffffeebdaed },
        { "'0x00000000fffffffc'", 0xcfffffff00000000 },
        { "'0xaaaaaaaaaaaaaaa'", 0xfaaaaaaaaaaaaaaa },
        { "'0xfffffffc0000000'", 0xf0000000cfffffff },
        { "'0x00000003fffffff'", 0xffffffff30000000 },
    };
    static const char *const wrong[] = {
        "'0x'", "'0Xff'", "'012'", "'0xfg'", "[1]", "3", "'0xfffffffffffffffffffffffffffffffff'",
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct cu_set on;

        must(parse_masks(cases[i].text, "''"));
        on = mask_on(&config.entries[0].mask, MASK_BITS);
        assert_int_equal(on.words[0], cases[i].low);
        assert_int_equal(on.words[1], UINT64_MAX);
    }
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
        assert_true(parse_masks(wrong[i], "''") < 0);
        assert_contains(why.text, "\"compute_unit_mask\"");
    }
}

TEST(masks_are_placed_on_the_device)
{
    static const struct {
        const char *masks[2];
        unsigned cus, granule;
        bool fit;
        const char *expected[2]; /* or the end of a refusal, and NULL */
    } cases[] = {
        { { "'10'", "''" }, 4, 1, false, { "0,2-3", "0-3" } },
        { { "'0x55'", "'0xaa'" }, 12, 2, false, { "0-1,4-5,8-11", "2-3,6-11" } },
        { { "'10'", "'01'" }, 132, 2, true, { "0-65", "66-131" } },
        { { "'0x55'", "'0xaa'" }, 4, 1, true, { "0,2", "1,3" } },
        { { "'0xfffffffc0000000'", "'0x00000003fffffff'" }, 8, 1, true, { "0-3", "4-7" } },
        { { "'0x00000000fffffffc'", "''" }, 4, 1, true, { "2-3", "0-3" } },
        { { "'111110000'", "'000011111'" }, 4, 1, true, { "0-2", "2-3" } },
        { { "'0x00000'", "''" }, 6, 1, true, { "2-5", "0-5" } },
        { { "'10'", "'01'" }, 8, 0, true, { "0-7", "0-7" } },
        { { "''", "'0x00000000fffffffc'" }, 32, 1, false, { "this device's 32; --fit maps it" } },
        { { "'0x000000000000000'", "''" }, 4, 1, true, { "leaves no CU" } },
    };
    char text[128];

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct gpuarb_device device = { .cus = cases[i].cus, .cu_granule = cases[i].granule };
        int r;

        must(parse_masks(cases[i].masks[0], cases[i].masks[1]));
        r = fit_masks(&config, &device, cases[i].fit, &why);
        assert_int_equal(r < 0, !cases[i].expected[1]);
        if (r < 0)
            assert_contains(why.text, cases[i].expected[0]);
        for (size_t n = 0; r == 0 && n < 2; n++)
            assert_string_equal(cu_set_format(&config.entries[n].cus, text, sizeof(text)),
                                cases[i].expected[n]);
    }
}

TEST(scaling_keeps_shares_partitions_and_overlaps)
{
    for (uint64_t seed = 0, random = 0; seed < 500; seed++) {
        unsigned from = 1 + (unsigned)random_below(&random, 128), granule = 1 + seed % 2;
        unsigned groups = 1 + (unsigned)random_below(&random, 150), to = groups * granule;
        struct cu_set before[3] = { 0 }, after[3];

        for (size_t i = 0; i < 3; i++)
            for (uint64_t n = random_below(&random, from) / (1 + seed % 9) + 1; n > 0; n--)
                cu_set_add(&before[i], (unsigned)random_below(&random, from));
        memcpy(after, before, sizeof(after));
        masks_scale(after, 3, from, from, 1);
        assert_memory_equal(after, before, sizeof(after));

        masks_scale(after, 3, from, to, granule);
        for (size_t i = 0; i < 3; i++) {
            int share = (int)(cu_set_count(&before[i]) * groups / from);

            assert_int_equal(cu_set_next(&after[i], to), CU_MAX);
            assert_in_range(cu_set_count(&after[i]) / granule, MAX(share - 7, 1), share + 4);
            for (unsigned cu = 0; cu < to; cu++)
                assert_int_equal(cu_set_has(&after[i], cu),
                                 cu_set_has(&after[i], cu - cu % granule));
            if (groups >= 8)
                assert_int_equal(cu_set_intersects(&after[i], &after[(i + 1) % 3]),
                                 cu_set_intersects(&before[i], &before[(i + 1) % 3]));
        }
    }
}

TEST(fitting_shrinks_only_what_is_too_much)
{
    const struct work *large, *small;

    must(parse("'max_iterations':1000,'max_time':0",
               STOCK("counter_spin") ",'additional_info':1e15,'block_count':1e9,'thread_count':256",
               STOCK("mandelbrot") ",'additional_info':{'image_width':64},'release_time':3,"
                                   "'max_time':1"));
    large = &config.entries[0].work, small = &config.entries[1].work;
    assert_true(fit_is_slow_on_cpu(&config));
    fit_work(&config, FIT_TIME_NS);
    assert_false(fit_is_slow_on_cpu(&config));
    assert_in_range(large->workload->cost_ns(large), 5 * MSEC, 20 * MSEC);
    assert_int_equal(large->threads[0], 256);
    assert_memory_equal(small->values, ((int64_t[]){ 64, 1000 }), 16);

    fit_time(&config, FIT_TIME_NS, "--fit");
    /* So that this entry overlaps the late entry. */
    assert_int_equal(config.entries[0].max_time_ns, 5 * SEC);
    assert_int_equal(config.entries[1].max_time_ns, SEC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_plugin_header_has_the_frameworks_layout),
        cmocka_unit_test(entries_inherit_what_they_do_not_set),
        cmocka_unit_test(it_is_as_lax_as_the_framework),
        cmocka_unit_test(a_long_label_is_cut_between_characters),
        cmocka_unit_test(pinning_starts_after_core_0_and_wraps),
        cmocka_unit_test(a_refusal_names_the_key),
        cmocka_unit_test(masks_run_from_the_left_and_leave_the_rest_on),
        cmocka_unit_test(masks_are_placed_on_the_device),
        cmocka_unit_test(scaling_keeps_shares_partitions_and_overlaps),
        cmocka_unit_test(fitting_shrinks_only_what_is_too_much),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
