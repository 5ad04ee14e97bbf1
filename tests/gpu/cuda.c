/* Tests what is specific to the CUDA back end. tests/backend/ tests what all back ends share. */
#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "daemon/backend/backend.h"
#include "tests/test.h"

enum {
    BLOCKS = 1024,
    HOST_BYTES = 1 << 20,
};

static const struct backend *const backend = &cuda_backend;
static struct device_info devices[DEVICES_MAX];
static const struct cu_layout *const layout = &devices[0].cus;
static struct module *builtins;
static struct region host = { .bytes = HOST_BYTES };
static struct reason why;

static void must(int r)
{
    if (r < 0)
        fail_msg("%s", why.text);
}

static int open_device(void **state)
{
    const struct backend_options options = { 0 };

    (void)state;
    must(backend->probe(&options, devices, &why));
    must(backend->open(&options, 0, NULL, &why));
    must(backend->module_load(NULL, 0, &builtins, &why));
    host.host = mmap(NULL, HOST_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    must(backend->host_pin(&host, &why));
    return 0;
}

static struct operation launch(const char *name, uint32_t blocks, uint32_t threads,
                               const void *arguments)
{
    for (size_t i = 0; i < builtins->kernel_count; i++)
        if (strcmp(builtins->kernels[i].name, name) == 0)
            return (struct operation){
                .kind = OPERATION_LAUNCH,
                .launch = { &builtins->kernels[i],
                            { blocks, 1, 1 },
                            { threads, 1, 1 },
                            0,
                            arguments },
            };
    fail_msg("no kernel %s", name);
}

static struct operation run_of(struct graph *graph)
{
    return (struct operation){ .kind = OPERATION_GRAPH, .graph = graph };
}

static struct stream *stream_on(const struct cu_set *cus)
{
    struct stream_spec spec = { .masked = cus != NULL };
    struct stream *stream;

    if (cus && !layout->granule)
        skip();
    if (cus)
        spec.cus = *cus;
    must(backend->stream_create(&spec, &stream, &why));
    return stream;
}

static struct span finish(struct stream *stream)
{
    int64_t limit = clock_now() + 10 * SEC;
    struct span span = { 0 };
    int r;

    while ((r = backend->poll(stream, &span, &why)) == 0)
        assert_true(clock_now() < limit);
    must(r);
    return span;
}

static struct span run(struct stream *stream, struct operation operation)
{
    must(backend->submit(stream, &operation, TIME_START | TIME_END, &why));
    return finish(stream);
}

/* Checks the CUs that record_cus wrote at this offset of the host region. */
static void assert_ran_on(size_t offset, const struct cu_set *expected)
{
    const uint32_t *recorded = (const uint32_t *)host.host + offset / sizeof(uint32_t);
    struct cu_set seen = { 0 };
    char seen_text[128], expected_text[128];

    for (size_t block = 0; block < BLOCKS; block++) {
        assert_in_range(recorded[block], 0, CU_MAX - 1);
        cu_set_add(&seen, recorded[block]);
    }
    assert_string_equal(cu_set_format(&seen, seen_text, sizeof(seen_text)),
                        cu_set_format(expected, expected_text, sizeof(expected_text)));
    memset(host.host, 0xff, HOST_BYTES);
}

/* On a large GPU, this also uses more partitions than the back end's cache holds. */
TEST(cu_n_is_sm_n)
{
    const uint64_t arguments[] = { host.address, 2 * USEC };

    for (unsigned first = 0; first < layout->count; first += layout->granule) {
        struct cu_set cus = cu_set_range(first, MIN(layout->granule, layout->count - first));
        struct stream *stream = stream_on(&cus);

        run(stream, launch("record_cus", BLOCKS, 256, arguments));
        backend->stream_destroy(stream);
        assert_ran_on(0, &cus);
    }
}

TEST(an_updated_graph_keeps_its_partition)
{
    struct cu_set cus = cu_set_range(layout->granule, 2 * layout->granule);
    uint64_t arguments[] = { host.address, 2 * USEC };
    struct operation record = launch("record_cus", BLOCKS, 256, arguments);
    struct stream *stream = stream_on(&cus);
    struct graph *graph;

    must(backend->graph_create(stream, &record, 1, &graph, &why));
    backend->stream_destroy(stream);
    stream = stream_on(&cus);
    run(stream, run_of(graph));
    assert_ran_on(0, &cus);

    arguments[0] += HOST_BYTES / 2;
    must(backend->graph_update(graph, 0, &record, &why));
    run(stream, run_of(graph));
    assert_ran_on(HOST_BYTES / 2, &cus);
    backend->graph_destroy(graph);
    backend->stream_destroy(stream);
}

TEST(running_out_of_graphs_is_clean)
{
    static struct graph *graphs[1 << 14];
    struct operation noop = launch("noop", 1, 1, NULL);
    struct stream *stream = stream_on(NULL);
    size_t count = 0;
    int r;

    while ((r = backend->graph_create(stream, &noop, 1, &graphs[count], &why)) == 0)
        assert_true(++count < ARRAY_SIZE(graphs));
    assert_int_equal(r, -ENOSPC);

    /* Advance this graph's ring part of the way round, since the next graph will reuse the ring. */
    for (unsigned i = 0; i < STREAM_DEPTH + 3; i++)
        run(stream, run_of(graphs[0]));
    backend->graph_destroy(graphs[0]);
    must(backend->graph_create(stream, &noop, 1, &graphs[0], &why));
    run(stream, run_of(graphs[0]));

    while (count > 0)
        backend->graph_destroy(graphs[--count]);
    backend->stream_destroy(stream);
}

TEST(event_times_survive_a_change_of_anchor)
{
    const uint64_t long_ns = 1200 * MSEC, short_ns = MSEC;
    struct operation slow = launch("spin", 1, 1, &long_ns), quick = launch("spin", 1, 1, &short_ns);
    struct stream *first = stream_on(NULL), *second = stream_on(NULL);
    struct span early, late;

    /*
     * The quick kernel is collected last, after the clock's anchor event has moved past its times.
     */
    must(backend->submit(second, &quick, TIME_START | TIME_END, &why));
    late = run(first, slow);
    early = finish(second);
    assert_true(late.end_ns - late.start_ns >= (int64_t)(long_ns - long_ns / 100));
    assert_true(early.end_ns - early.start_ns >= (int64_t)(short_ns - short_ns / 100));
    assert_true(early.end_ns < late.end_ns);
    backend->stream_destroy(first);
    backend->stream_destroy(second);
}

TEST(a_refused_launch_leaves_the_stream_usable)
{
    struct operation too_wide = launch("noop", 1, 4096, NULL);
    struct stream *stream = stream_on(NULL);
    struct graph *graph;

    assert_int_equal(backend->submit(stream, &too_wide, 0, &why), -EINVAL);
    assert_int_equal(backend->graph_create(stream, &too_wide, 1, &graph, &why), -EINVAL);
    run(stream, launch("noop", 1, 1, NULL));
    backend->stream_destroy(stream);
}

TEST(bad_ptx_is_refused_in_the_compilers_words)
{
    static const char ptx[] = ".version 6.3\n.target sm_50\n.entry k() { frobnicate; }\n";
    struct module *module;

    assert_int_equal(backend->module_load(ptx, sizeof(ptx) - 1, &module, &why), -ENOEXEC);
    assert_contains(why.text, "line 3");
}

/* This test destroys the CUDA context, so it must come last. */
TEST(a_fault_in_a_graph_is_reported_by_poll)
{
    static const char ptx[] = ".version 6.3\n.target sm_50\n.address_size 64\n"
                              ".visible .entry fault() { trap; }\n";
    struct operation noop = launch("noop", 1, 1, NULL), fault = noop;
    struct stream *stream = stream_on(NULL), *bystander = stream_on(NULL);
    int64_t limit = clock_now() + 10 * SEC;
    struct module *module;
    struct graph *graph;
    struct span span;
    int r;

    must(backend->module_load(ptx, sizeof(ptx) - 1, &module, &why));
    fault.launch.kernel = &module->kernels[0];
    must(backend->graph_create(stream, &fault, 1, &graph, &why));
    fault = run_of(graph);
    must(backend->submit(stream, &fault, 0, &why));
    while ((r = backend->poll(stream, &span, &why)) == 0)
        assert_true(clock_now() < limit);
    assert_int_equal(r, -EIO);
    assert_contains(why.text, "faulted");

    must(backend->submit(bystander, &noop, 0, &why));
    assert_int_equal(backend->poll(bystander, &span, &why), -EIO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cu_n_is_sm_n),
        cmocka_unit_test(an_updated_graph_keeps_its_partition),
        cmocka_unit_test(running_out_of_graphs_is_clean),
        cmocka_unit_test(event_times_survive_a_change_of_anchor),
        cmocka_unit_test(a_refused_launch_leaves_the_stream_usable),
        cmocka_unit_test(bad_ptx_is_refused_in_the_compilers_words),
        cmocka_unit_test(a_fault_in_a_graph_is_reported_by_poll),
    };

    return cmocka_run_group_tests(tests, open_device, NULL);
}
