/* What the CPU back end promises beyond backend.h. */
#include <elf.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define GPUARB_KERNEL_LOADER
#include <gpuarb_kernel.h>

#include "tests/backend/rig.h"

enum {
    CUS = 5,
};

TEST(the_module_format_never_changes)
{
    assert_int_equal(offsetof(struct gpuarb_cpu_module, kernels), 8);
    assert_int_equal(offsetof(struct gpuarb_cpu_module, kernels_end), 16);
    assert_int_equal(offsetof(struct gpuarb_cpu_kernel, run_block), 8);
    assert_int_equal(offsetof(struct gpuarb_cpu_kernel, parameters), 16);
    assert_int_equal(offsetof(struct gpuarb_cpu_kernel, parameter_count), 24);
    assert_int_equal(offsetof(struct gpuarb_cpu_kernel, argument_bytes), 28);
    assert_int_equal(offsetof(struct gpuarb_cpu_parameter, size), 4);
    assert_int_equal(offsetof(struct gpuarb_cpu_parameter, is_pointer), 8);
    assert_int_equal(sizeof(struct gpuarb_cpu_parameter), 12);
    assert_int_equal(offsetof(struct gpuarb_cpu_block, block_size), 12);
    assert_int_equal(offsetof(struct gpuarb_cpu_block, index), 24);
    assert_int_equal(offsetof(struct gpuarb_cpu_block, cu), 36);
    assert_int_equal(offsetof(struct gpuarb_cpu_block, shared), 40);
    assert_int_equal(offsetof(struct gpuarb_cpu_block, clock_ns), 48);
}

TEST(devices_have_distinct_and_stable_uuids)
{
    static struct device_info devices[DEVICES_MAX];
    int count;

    assert_ok(count = backend->probe(&(struct backend_options){ .cpu_devices = 3 }, devices, &why));
    assert_int_equal(count, 3);
    assert_string_equal(devices[0].uuid, device.uuid);
    for (int i = 0; i < count; i++) {
        assert_string_not_equal(devices[i].uuid, devices[(i + 1) % count].uuid);
        assert_true(devices[i].cus.count >= 2);
    }
}

TEST(untouched_memory_costs_nothing_and_returns_at_its_address)
{
    struct region region = { .bytes = 30 * GIB };
    uint64_t address;
    struct stat status;
    int fd = -1;

    assert_ok(backend->memory_create(&region, &fd, &why));
    address = region.address;
    backend->memory_release(&region);
    assert_ok(backend->memory_import(&region, fd, &why));
    assert_int_equal(region.address, address);
    backend->memory_release(&region);
    assert_int_equal(fstat(fd, &status), 0);
    assert_int_equal(status.st_blocks, 0);
    close(fd);
}

/* Both modules are loaded through the same descriptor number. */
TEST(a_second_module_is_not_taken_for_the_first)
{
    const struct module *first = load_image(read_image("testing", "so"));
    const struct module *second = load_image(read_image("builtin", "so"));

    assert_int_equal(kernel_in(first, "append")->parameter_count, 2);
    assert_int_equal(kernel_in(second, "saxpy")->parameter_count, 4);
}

TEST(a_refused_module_is_told_the_cause)
{
    struct image image = read_image("testing", "so");

    assert_refused(read_image("future_format", "so"), "format version 1000");
    assert_refused(read_image("no_table", "so"), "exports no gpuarb_cpu_module");
    assert_refused(read_image("testing", "ptx"), "not an ELF image");
    assert_refused((struct image){ image.data, image.bytes / 2 }, "truncated");
    image.data[offsetof(Elf64_Ehdr, e_type)] = ET_REL;
    assert_refused(image, "cannot load the shared object");
}

TEST(all_cus_work_at_once)
{
    struct location blocker = host_buffer(1);

    submit(stream_at(0), blocker_of(blocker, CUS, TIMEOUT_NS));
    await(blocker_begun(blocker) == CUS);
    assert_false(((struct blocker *)blocker.host)->timed_out);
}

TEST(a_cu_serves_the_highest_level_and_there_the_oldest_launch)
{
    static const unsigned levels[] = { 2, 0, 5, 3, 1, 4, 3 };
    static const uint32_t expected[] = { 7, 2, 5, 3, 6, 0, 4, 1 };
    struct location blocker = host_buffer(1), log = host_buffer(sizeof(expected));
    struct rig_stream *streams[ARRAY_SIZE(levels)];

    submit(stream_on(cu_set_range(3, 1), 0), blocker_of(blocker, 1, TIMEOUT_NS));
    await(blocker_begun(blocker) == 1);
    for (uint32_t i = 0; i < ARRAY_SIZE(levels); i++) {
        streams[i] = stream_on(cu_set_range(3, 1), levels[i]);
        submit(streams[i], LAUNCH("append", SHAPE(1, 1), POINTER(log), VALUE(uint32_t, i)));
    }
    blocker_release(blocker);
    for (size_t i = 0; i < ARRAY_SIZE(levels); i++)
        drain(streams[i]);
    assert_memory_equal(log.host, expected, sizeof(expected));
}

TEST(fewer_cus_take_longer)
{
    struct rig_stream *stream = stream_on(cu_set_range(1, 2), 0);
    struct span span;

    submit_timed(stream, LAUNCH("spin", SHAPE(10, 1), VALUE(int64_t, MSEC)), TIME_START | TIME_END);
    span = finish_one(stream);
    assert_true(span.end_ns - span.start_ns >= 5 * MSEC);
}

static unsigned count_sleeping_cus(void)
{
    unsigned sleeping = 0;
    glob_t threads;

    assert_int_equal(glob("/proc/self/task/*/stat", 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        FILE *file = fopen(threads.gl_pathv[i], "re");
        char line[64];

        if (!file)
            fail_msg("cannot read %s", threads.gl_pathv[i]);
        sleeping += fgets(line, sizeof(line), file) && strstr(line, "(cu ") && strstr(line, ") S ");
        fclose(file);
    }
    globfree(&threads);
    return sleeping;
}

TEST(idle_cus_go_to_sleep)
{
    run(stream_at(0), LAUNCH("noop", SHAPE(4000000, 1), NO_ARGUMENTS));
    await(count_sleeping_cus() == CUS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_module_format_never_changes),
        RIG_TEST(devices_have_distinct_and_stable_uuids),
        RIG_TEST(untouched_memory_costs_nothing_and_returns_at_its_address),
        RIG_TEST(a_second_module_is_not_taken_for_the_first),
        RIG_TEST(a_refused_module_is_told_the_cause),
        RIG_TEST(all_cus_work_at_once),
        RIG_TEST(a_cu_serves_the_highest_level_and_there_the_oldest_launch),
        RIG_TEST(fewer_cus_take_longer),
        RIG_TEST(idle_cus_go_to_sleep),
    };
    const struct backend_options options = { .cpu_cus = CUS, .cpu_memory_bytes = 64 * GIB };
    struct reason why;
    int failed;

    if (rig_open("cpu", &options, &why) < 0) {
        fprintf(stderr, "%s\n", why.text);
        return EXIT_FAILURE;
    }
    failed = cmocka_run_group_tests(tests, NULL, NULL);
    rig_close();
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
