/* Runs gpuarbd on AMD's real runtime, and checks what reaches the HSA stand-in beneath it. */
#include "tests/hip/log.h"
#include "tests/hip/release.h"
#include "tests/integration/ctl.h"
#include "tests/integration/raw.h"
#include "tests/integration/session.h"

#define MASK(bits) (&(struct gpuarb_cu_mask){ { bits } })

static bool is_rdna(void)
{
    return me->device.cu_granule == 2;
}

static unsigned queues_of_chip(void)
{
    if (strcmp(me->device.architecture, "gfx1201") == 0)
        return 4;
    return is_rdna() ? 8 : 24;
}

static struct dispatched dispatch_on(gpuarb_queue queue)
{
    expect(me, submit(me, queue, STEPS(NOOP), NULL), GPUARB_OK);
    return last_dispatch("noop");
}

TEST(priorities_reach_the_hardware_and_status_says_so)
{
    gpuarb_queue urgent = open_queue(me, CONTRACT(.priority = 50));
    const bool has_priority_queues = queues_of_chip() > 4;

    assert_int_equal(dispatch_on(urgent).priority, has_priority_queues ? QUEUE_HIGH : QUEUE_NORMAL);
    assert_int_equal(dispatch_on(me->queue).priority,
                     has_priority_queues ? QUEUE_LOW : QUEUE_NORMAL);
    assert_int_equal(queue_status(&shared_daemon, urgent)->stream_priority,
                     has_priority_queues ? 1 : -1);
    assert_int_equal(queue_status(&shared_daemon, me->queue)->stream_priority,
                     has_priority_queues ? 0 : -1);
}

TEST(masks_reach_the_hardware_and_status_admits_the_lost_priority)
{
    gpuarb_queue masked = open_queue(me, CONTRACT(.priority = 50, .cu_mask = MASK(0xf0c)));
    struct dispatched seen = dispatch_on(masked);

    assert_string_equal(seen.cus, "2-3,8-11");
    assert_int_equal(seen.priority, QUEUE_NORMAL);
    assert_int_equal(queue_status(&shared_daemon, masked)->stream_priority, -1);
    assert_string_equal(dispatch_on(open_queue(me, CONTRACT(.cus = 2))).cus, "0-1");
}

TEST(masked_queues_keep_their_order_without_hardware_priority)
{
    gpuarb_queue low = open_queue(me, CONTRACT(.priority = 1, .cu_mask = MASK(0xff)));
    gpuarb_queue high = open_queue(me, CONTRACT(.priority = 2, .cu_mask = MASK(0xff)));
    gpuarb_job blocker = start_blocker(me, high, 0),
               last = submit(me, low, STEPS(APPEND(me, 1)), NULL);

    submit(me, high, STEPS(APPEND(me, 2)), NULL);
    expect_pending(me, last);
    release_blocker(me, 0);
    expect(me, blocker, GPUARB_OK);
    expect(me, last, GPUARB_OK);
    assert_string_equal(log_text(me), "2 1");
}

TEST(masked_queues_of_two_priorities_run_side_by_side)
{
    gpuarb_queue high = open_queue(me, CONTRACT(.priority = 2, .cu_mask = MASK(0x0f)));
    gpuarb_queue low = open_queue(me, CONTRACT(.priority = 1, .cu_mask = MASK(0xf0)));
    gpuarb_job blocker = start_blocker(me, high, 0);

    assert_string_equal(dispatch_on(low).cus, "4-7");
    expect_pending(me, blocker);
    release_blocker(me, 0);
    expect(me, blocker, GPUARB_OK);
}

TEST(half_a_pair_is_refused_and_a_lopsided_mask_warned_of)
{
    struct gpuarb_granted granted = { .size = sizeof(granted) };
    gpuarb_queue queue;

    if (is_rdna())
        assert_refused(gpuarb_queue_open(me->client, CONTRACT(.cu_mask = MASK(0x7)), &queue, NULL),
                       -EINVAL, "part of CUs 2-3");
    /*
     * Groups 0, 6 and 12 of RDNA, or 0, 4, 8 and 12 of CDNA, are on one shader engine. Group 1 is
     * alone on another, which makes the mask lopsided.
     */
    assert_ok(gpuarb_queue_open(me->client,
                                CONTRACT(.cu_mask = is_rdna() ? MASK(0x300300f) : MASK(0x1113)),
                                &queue, &granted));
    assert_contains(granted.warning, "lopsided");
}

TEST(patched_argument_bytes_reach_the_hardware)
{
    const uint32_t first = 0xa1b2c3d4;
    const struct gpuarb_patch patch = { .arg = 1, .value = &first, .value_bytes = sizeof(first) };
    gpuarb_prepared prepared;
    gpuarb_job job;

    assert_ok(gpuarb_prepare(me->client, me->queue, STEPS(IOTA(device_buffer(me, 4096), 0, 0x123)),
                             &prepared));
    assert_ok(
        gpuarb_start(me->client, prepared, OPTIONS(.patches = &patch, .patch_count = 1), &job));
    expect(me, job, GPUARB_OK);
    assert_string_equal(last_dispatch("iota").arguments + 16, "d4c3b2a123010000");
}

TEST(pinning_yields_to_higher_work_but_not_for_ever)
{
    gpuarb_job urgent = start_blocker(me, open_queue(me, CONTRACT(.priority = 50)), 0);
    int64_t start = clock_now();
    gpuarb_buffer buffer;

    host_buffer(me, MIB, &buffer);
    assert_true(clock_now() - start >= SEC); /* a slow machine only waits longer */
    expect_pending(me, urgent);
    release_blocker(me, 0);
    expect(me, urgent, GPUARB_OK);
}

TEST(a_truncated_image_is_refused_before_hip_sees_it)
{
    unsigned loads = count_events("load");
    gpuarb_module module;
    size_t bytes;
    char *image = read_file(module_path(&me->device, "testing"), &bytes);

    assert_refused(gpuarb_module_load(me->client, me->queue, image, bytes / 2, &module), -ENOEXEC,
                   "truncated");
    free(image);
    assert_int_equal(count_events("load"), loads);
    assert_working(me);
}

TEST(an_abort_in_the_runtime_costs_one_worker)
{
    const bool exports = hip_release() >= 6;
    struct gpuarb_receipt receipt;
    struct session victim;
    gpuarb_buffer kept, out;
    const uint32_t *values;
    gpuarb_job job;

    session_open(&victim, &shared_daemon, GPUARB_ISOLATED);
    kept = device_buffer(&victim, 4096);
    values = host_buffer(&victim, 4096, &out);
    run(&victim, STEPS(IOTA(kept, 5, 1024)));
    job = submit(&victim, victim.queue,
                 STEPS(GPUARB_LAUNCH(.module = victim.module, .kernel = "fault", .block = { 1 })),
                 NULL);
    expect(&victim, job, GPUARB_FAILED);
    assert_int_equal(count_events("trap"), 1);

    job = submit(&victim, victim.queue, STEPS(GPUARB_COPY(.to = out, .from = kept, .bytes = 4096)),
                 NULL);
    receipt = expect(&victim, job, exports ? GPUARB_OK : GPUARB_FAILED);
    if (exports)
        assert_iota(values, 5, 1024);
    else
        assert_contains(receipt.reason, "lost");
    assert_working(&victim);
    assert_int_equal(worker_status(&shared_daemon, victim.queue)->restarts, 1);
    assert_int_equal(worker_status(&shared_daemon, me->queue)->restarts, 0);
    assert_working(me);
    session_close(&victim);
}

/* Runs jobs on more masks and priorities than the chip has queues. */
static void churn(struct session *session)
{
    gpuarb_job jobs[40];

    for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
        struct gpuarb_contract contract = GPUARB_INIT(gpuarb_contract, .priority = (int32_t)i % 6);
        struct gpuarb_cu_mask mask = { { 0 } };

        for (unsigned pair = 0; pair < 6; pair++)
            mask.words[0] |= (i >> pair & 1) * 3 << 2 * pair;
        contract.cu_mask = i % 4 ? &mask : NULL;
        jobs[i] = submit(session, open_queue(session, &contract), STEPS(NOOP, NOOP), NULL);
    }
    for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
        expect(session, jobs[i], GPUARB_OK);
}

/*
 * On a real GPU, ROCr takes one more queue for each worker. The stand-in does not, so the test adds
 * it.
 */
TEST(workers_together_keep_to_the_chips_queues)
{
    const unsigned budget = queues_of_chip(), workers = MAX(budget / 8, 1);
    struct session sessions[3];
    struct daemon daemon;

    hardware_log_begin();
    daemon_start(&daemon, NULL);
    for (unsigned i = 0; i < workers; i++) {
        session_open(&sessions[i], &daemon, GPUARB_ISOLATED);
        device_buffer(&sessions[i], 1);
        churn(&sessions[i]);
        if (i == 0)
            assert_in_range(count_queues().peak + 1, budget / 2, budget);
    }
    await_true(count_queues().alive + workers <= budget);
    for (unsigned i = 0; i < workers; i++) {
        churn(&sessions[i]);
        assert_in_range(count_queues().alive + workers, workers, budget);
    }
    for (unsigned i = 0; i < workers; i++)
        session_close(&sessions[i]);
    daemon_stop(&daemon);
}

TEST(a_queue_is_warned_of_more_workers_than_the_chip_has_queues_for)
{
    const unsigned fitting = queues_of_chip() / 4;
    struct gpuarb_granted granted = { .size = sizeof(granted) };
    gpuarb_client *clients[7];
    struct daemon daemon;
    gpuarb_queue queue;
    unsigned count = 0;

    daemon_start(&daemon, NULL);
    while (!*granted.warning && count < ARRAY_SIZE(clients)) {
        clients[count] = connect_to(&daemon, GPUARB_ISOLATED);
        assert_ok(gpuarb_queue_open(clients[count++], NULL, &queue, &granted));
    }
    assert_contains(granted.warning, "hardware queues");
    assert_contains(granted.warning, "GPUARB_CONTEXT");
    assert_int_equal(count, fitting + 1);
    while (count--)
        gpuarb_disconnect(clients[count]);
    daemon_stop(&daemon);
}

static void assert_no_start(const char *setting, const char *cause)
{
    RUN(&printed, "/usr/bin/env", "HIP_VISIBLE_DEVICES=-1", setting, build_path("bin/gpuarbd"),
        "--config", shared_daemon.config, "--backend", "hip", "--socket", scratch_path("unused"));
    assert_int_equal(printed.status, 1);
    assert_contains(printed.text, cause);
}

TEST(with_no_gpu_the_daemon_says_why)
{
    assert_no_start("AMD_LOG_LEVEL=0", "finds no AMD GPU");
    if (hip_release() < 7) /* the system's HIP and ROCr, which need the system's C library */
        assert_no_start("GPUARB_HIP_LIBRARY=", "finds no AMD GPU");
    assert_no_start("GPUARB_HIP_LIBRARY=/nonexistent.so", "cannot load $GPUARB_HIP_LIBRARY");
    assert_no_start("GPUARB_HIP_LIBRARY=libm.so.6", "HIP 5.2 or later is needed");
}

static void run_doctor_with(const char *setting)
{
    RUN(&printed, "/usr/bin/env", setting, build_path("bin/gpuarbctl"), "doctor", "--backend",
        "hip", "--json");
}

TEST(the_doctor_catches_a_driver_that_ignores_masks)
{
    run_doctor_with("STANDIN_IGNORE=masks");
    assert_int_equal(printed.status, 1);
    assert_string_equal(string_at("checks.7.check"), "masks");
    assert_string_equal(string_at("checks.7.verdict"), "failed");
    assert_string_equal(string_at("checks.8.verdict"), "failed");
}

TEST(a_global_mask_turns_ours_off)
{
    run_doctor_with("HSA_CU_MASK=0:0-7");
    assert_string_equal(string_at("checks.7.verdict"), "absent");
    assert_contains(string_at("checks.7.measured"), "HSA_CU_MASK");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(priorities_reach_the_hardware_and_status_says_so),
        SESSION_TEST(masks_reach_the_hardware_and_status_admits_the_lost_priority),
        SESSION_TEST(masked_queues_keep_their_order_without_hardware_priority),
        SESSION_TEST(masked_queues_of_two_priorities_run_side_by_side),
        SESSION_TEST(half_a_pair_is_refused_and_a_lopsided_mask_warned_of),
        SESSION_TEST(patched_argument_bytes_reach_the_hardware),
        SESSION_TEST(pinning_yields_to_higher_work_but_not_for_ever),
        SESSION_TEST(a_truncated_image_is_refused_before_hip_sees_it),
        SESSION_TEST(an_abort_in_the_runtime_costs_one_worker),
        SESSION_TEST(workers_together_keep_to_the_chips_queues),
        SESSION_TEST(a_queue_is_warned_of_more_workers_than_the_chip_has_queues_for),
        cmocka_unit_test(with_no_gpu_the_daemon_says_why),
        cmocka_unit_test(the_doctor_catches_a_driver_that_ignores_masks),
        cmocka_unit_test(a_global_mask_turns_ours_off),
    };

    hardware_log_begin();
    return run_with_daemon(tests, NULL);
}
