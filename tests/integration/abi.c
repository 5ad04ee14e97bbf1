/* Programs built against one version of the header work with a library of another. */
#include "tests/integration/session.h"

TEST(only_versioned_gpuarb_symbols_are_exported)
{
    struct output output;
    size_t count = 0;

    RUN(&output, "nm", "--dynamic", "--defined-only", "--format=just-symbols",
        build_path("lib/libgpuarb-client.so.0"));
    assert_int_equal(output.status, 0);
    for (char *line, *rest = output.text; (line = strtok_r(rest, "\n", &rest)); count++) {
        if (strncmp(line, "GPUARB_0.", 9) != 0) {
            assert_int_equal(strncmp(line, "gpuarb_", 7), 0);
            assert_contains(line, "@@GPUARB_0.");
        }
    }
    assert_int_equal(count, (1 + 24) + (1 + 21)); /* each version, and its functions */
}

/* A new version may add a member at the end of a struct, but no member may move. */
TEST(the_layouts_are_those_of_version_0_1)
{
    if (sizeof(void *) != 8)
        skip();
    assert_int_equal(offsetof(struct gpuarb_options, name), 16);
    assert_int_equal(offsetof(struct gpuarb_device, name), 120);
    assert_int_equal(offsetof(struct gpuarb_contract, cap), 76);
    assert_int_equal(offsetof(struct gpuarb_granted, warning), 144);
    assert_int_equal(offsetof(struct gpuarb_step, offset_arg), 124);
    assert_int_equal(offsetof(struct gpuarb_job_options, patch_count), 56);
    assert_int_equal(offsetof(struct gpuarb_lease_options, stream), 24);
    assert_int_equal(offsetof(struct gpuarb_receipt, step_count), 540);
    assert_int_equal(sizeof(struct gpuarb_arg), 32);
    assert_int_equal(sizeof(struct gpuarb_patch), 24);
}

TEST(an_older_struct_is_read_and_written_only_to_its_size)
{
    struct gpuarb_contract contract = { .size = offsetof(struct gpuarb_contract, deadline_ns),
                                        .deadline_ns = 1 };
    struct gpuarb_receipt receipt = { .size = offsetof(struct gpuarb_receipt, held_ns),
                                      .held_ns = 77 };

    submit(me, open_queue(me, &contract), STEPS(NOOP), NULL);
    assert_ok(gpuarb_wait(me->client, GPUARB_ANY_JOB, TIMEOUT_NS, &receipt));
    assert_int_equal(receipt.size, offsetof(struct gpuarb_receipt, held_ns));
    assert_int_equal(receipt.outcome, GPUARB_OK);
    assert_int_equal(receipt.deadline_ns, 0);
    assert_int_equal(receipt.held_ns, 77);
}

TEST(a_newer_struct_passes_while_its_new_members_are_zero)
{
    struct {
        struct gpuarb_step step;
        uint64_t added;
    } steps[] = { { APPEND(me, 1), 0 }, { APPEND(me, 2), 0 } };
    struct {
        struct gpuarb_device device;
        uint64_t added;
    } newer = { .device.size = sizeof(newer), .added = 5 };

    steps[0].step.size = steps[1].step.size = sizeof(steps[0]);
    run(me, &steps[0].step, 2);
    assert_string_equal(log_text(me), "1 2");
    steps[1].added = 1;
    assert_refused(gpuarb_submit(me->client, me->queue, &steps[0].step, 2, NULL, NULL), -E2BIG,
                   "step 1: struct gpuarb_step sets a member newer");

    assert_ok(gpuarb_device_get(me->client, 0, &newer.device));
    assert_int_equal(newer.device.cus, me->device.cus);
    assert_int_equal(newer.added, 0);
}

TEST(unset_sizes_unknown_flags_and_nulls_are_refused)
{
    struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .flags = 0x80);
    gpuarb_client *client;
    gpuarb_queue queue;

    assert_refused(gpuarb_queue_open(me->client, &(struct gpuarb_contract){ 0 }, &queue, NULL),
                   -EINVAL, "GPUARB_INIT");
    assert_refused(gpuarb_wait(me->client, 1, 0, &(struct gpuarb_receipt){ 0 }), -EINVAL,
                   "GPUARB_INIT");
    assert_refused(gpuarb_connect(&options, &client), -EINVAL, "unknown flags 0x80");
    assert_refused(gpuarb_queue_open(me->client, CONTRACT(.flags = 0x100), &queue, NULL), -EINVAL,
                   "unknown flags 0x100");
    assert_refused(gpuarb_submit(me->client, me->queue, STEPS(NOOP), OPTIONS(.flags = 0x40), NULL),
                   -EINVAL, "unknown flags 0x40");
    assert_refused(gpuarb_queue_open(NULL, NULL, &queue, NULL), -EINVAL, "client is NULL");
    assert_refused(gpuarb_queue_open(me->client, NULL, NULL, NULL), -EINVAL, "queue is NULL");
    assert_refused(gpuarb_submit(me->client, me->queue, NULL, 1, NULL, NULL), -EINVAL, "NULL");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_versioned_gpuarb_symbols_are_exported),
        cmocka_unit_test(the_layouts_are_those_of_version_0_1),
        SESSION_TEST(an_older_struct_is_read_and_written_only_to_its_size),
        SESSION_TEST(a_newer_struct_passes_while_its_new_members_are_zero),
        SESSION_TEST(unset_sizes_unknown_flags_and_nulls_are_refused),
    };

    return run_on_cpu(tests, NULL);
}
