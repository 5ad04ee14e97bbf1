#include "proto/wire.h"

#include <stdalign.h>
#include <stdlib.h>

#include "base/hash.h"
#include "proto/gpuarb.pb-c.h"
#include "proto/limits.h"
#include "tests/test.h"

static Gpuarb__Request *decode(struct arena *arena, const void *data, size_t size)
{
    return (Gpuarb__Request *)wire_decode(&gpuarb__request__descriptor, arena, data, size);
}

/* A Submit of the same launch, with four pointer arguments, step_count times. */
static uint8_t *encode_submit(size_t step_count, size_t *size)
{
    static Gpuarb__Step *steps[STEPS_MAX];
    Gpuarb__Place place = GPUARB__PLACE__INIT;
    Gpuarb__Argument argument = GPUARB__ARGUMENT__INIT;
    Gpuarb__Argument *arguments[] = { &argument, &argument, &argument, &argument };
    Gpuarb__Launch launch = GPUARB__LAUNCH__INIT;
    Gpuarb__Step step = GPUARB__STEP__INIT;
    Gpuarb__Submit submit = GPUARB__SUBMIT__INIT;
    Gpuarb__Request request = GPUARB__REQUEST__INIT;
    uint8_t *packet;

    place.buffer = 7;
    argument.kind_case = GPUARB__ARGUMENT__KIND_POINTER;
    argument.pointer = &place;
    launch.kernel = "saxpy";
    launch.arguments = arguments;
    launch.n_arguments = ARRAY_SIZE(arguments);
    step.kind_case = GPUARB__STEP__KIND_LAUNCH;
    step.launch = &launch;
    for (size_t i = 0; i < step_count; i++)
        steps[i] = &step;
    submit.steps = steps;
    submit.n_steps = step_count;
    request.body_case = GPUARB__REQUEST__BODY_SUBMIT;
    request.submit = &submit;

    packet = malloc(gpuarb__request__get_packed_size(&request));
    assert_non_null(packet);
    *size = gpuarb__request__pack(&request, packet);
    return packet;
}

TEST(arena_memory_is_zeroed_aligned_and_disjoint)
{
    struct arena arena = { 0 };
    uint64_t seed = 1;

    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 200; i++) {
            size_t size = random_below(&seed, i % 50 ? 100 : 100000);
            uint8_t *memory = arena_alloc(&arena, size);
            uint8_t seen = 0;

            assert_non_null(memory);
            assert_int_equal((uintptr_t)memory % alignof(max_align_t), 0);
            for (size_t at = 0; at < size; at++)
                seen |= memory[at];
            assert_int_equal(seen, 0);
            memset(memory, 0xff, size);
        }
        arena_reset(&arena);
    }
    arena_free(&arena);
    assert_int_equal(arena.bytes, 0);
}

TEST(a_reset_keeps_one_small_block)
{
    struct arena arena = { 0 };
    void *first = arena_alloc(&arena, 100);

    assert_non_null(arena_alloc(&arena, 5 * MIB));
    arena_reset(&arena);
    assert_in_range(arena.bytes, 1, 16 * KIB);
    assert_ptr_equal(arena_alloc(&arena, 100), first);
    arena_free(&arena);

    assert_non_null(arena_alloc(&arena, 5 * MIB));
    arena_reset(&arena);
    assert_int_equal(arena.bytes, 0);
}

TEST(an_arena_is_capped)
{
    struct arena arena = { 0 };

    assert_null(arena_alloc(&arena, SIZE_MAX));
    assert_non_null(arena_alloc(&arena, MIB));
    assert_null(arena_alloc(&arena, ARENA_MAX - MIB + 1));
    assert_non_null(arena_alloc(&arena, 1));
    arena_free(&arena);
}

TEST(the_longest_job_decodes)
{
    struct arena arena = { 0 };
    struct reason why;
    size_t size;
    uint8_t *packet = encode_submit(STEPS_MAX, &size);
    Gpuarb__Request *request = decode(&arena, packet, size);

    free(packet);
    assert_non_null(request);
    assert_int_equal(request->submit->n_steps, STEPS_MAX);
    assert_string_equal(request->submit->steps[STEPS_MAX - 1]->launch->kernel, "saxpy");
    assert_int_equal(wire_refuse_unknown(&request->base, &why), 0);
    arena_free(&arena);
}

TEST(a_request_that_swells_is_refused)
{
    /* Request.submit, filled with empty steps: two bytes each here, dozens in memory. */
    const size_t body = 8 * MIB;
    const uint8_t head[] = { 0x42, 0x80, 0x80, 0x80, 0x04 };
    uint8_t *packet = calloc(1, sizeof(head) + body);
    struct arena arena = { 0 };

    assert_non_null(packet);
    memcpy(packet, head, sizeof(head));
    for (size_t at = 0; at < body; at += 2)
        packet[sizeof(head) + at] = 0x1a;
    assert_null(decode(&arena, packet, sizeof(head) + body));
    assert_in_range(arena.bytes, ARENA_MAX / 2, ARENA_MAX);
    arena_free(&arena);
    free(packet);
}

TEST(damaged_packets_are_survived)
{
    struct arena arena = { 0 };
    struct reason why;
    uint64_t seed = 2;
    size_t size;
    uint8_t *packet = encode_submit(3, &size);

    for (size_t cut = 1; cut < size; cut++)
        assert_null(decode(&arena, packet, cut));
    for (int round = 0; round < 20000; round++) {
        size_t at = random_below(&seed, size);
        uint8_t original = packet[at];
        Gpuarb__Request *request;

        arena_reset(&arena);
        packet[at] = (uint8_t)random_below(&seed, 256);
        request = decode(&arena, packet, size);
        if (request && wire_refuse_unknown(&request->base, &why) < 0)
            assert_contains(why.text, "has field");
        packet[at] = original;
    }
    arena_free(&arena);
    free(packet);
}

static void expect_unknown(const uint8_t *packet, size_t size, const char *words)
{
    struct arena arena = { 0 };
    Gpuarb__Request *request = decode(&arena, packet, size);
    struct reason why;

    assert_non_null(request);
    assert_int_equal(wire_refuse_unknown(&request->base, &why), -ENOTSUP);
    assert_contains(why.text, words);
    arena_free(&arena);
}

TEST(unknown_fields_are_named_at_any_depth)
{
    const uint8_t at_top[] = { 0x98, 0x06, 1 };
    const uint8_t in_start_job[] = { 0x4a, 4, 0x12, 2, 0x78, 1 };
    const uint8_t in_second_step[] = { 0x42, 8, 0x1a, 0, 0x1a, 4, 0x1a, 2, 0x48, 1 };

    expect_unknown(at_top, sizeof(at_top), "Request has field 99");
    expect_unknown(in_start_job, sizeof(in_start_job), "Job has field 15");
    expect_unknown(in_second_step, sizeof(in_second_step), "Fill has field 9");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arena_memory_is_zeroed_aligned_and_disjoint),
        cmocka_unit_test(a_reset_keeps_one_small_block),
        cmocka_unit_test(an_arena_is_capped),
        cmocka_unit_test(the_longest_job_decodes),
        cmocka_unit_test(a_request_that_swells_is_refused),
        cmocka_unit_test(damaged_packets_are_survived),
        cmocka_unit_test(unknown_fields_are_named_at_any_depth),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
