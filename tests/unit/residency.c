#include "core/residency.h"

#include "tests/property.h"

#define EVICT_AFTER DEFAULT_EVICT_AFTER_NS

enum {
    PROGRAMS_MAX = 6,
};

static struct residency residency;
static struct resident residents[PROGRAMS_MAX];
static size_t count;
static int64_t now;

static int begin(void **state __attribute__((unused)))
{
    residency_init(&residency, EVICT_AFTER, 0);
    count = 0;
    now = 1000 * SEC;
    return 0;
}

/* Adds a swappable program that has been on the GPU for long, and is busy now. */
static struct resident *add(int32_t priority, uint64_t movable_gib)
{
    struct resident *resident = &residents[count++];

    residency_add(&residency, resident, 0);
    resident->priority = priority;
    resident->swappable = true;
    resident->movable_bytes = movable_gib * GIB;
    resident->busy_ns = now;
    return resident;
}

static enum room_verdict allocate(struct resident *asker, uint64_t short_gib)
{
    return residency_ask(&residency, asker, (struct room_request){ short_gib * GIB, false }, now);
}

static enum room_verdict come_back(struct resident *asker, uint64_t short_gib)
{
    return residency_ask(&residency, asker, (struct room_request){ short_gib * GIB, true }, now);
}

static void finish_eviction(struct resident *victim)
{
    victim->movable_bytes -= victim->evict_bytes;
    residency_end_eviction(victim, true, now);
}

TEST(memory_is_taken_from_the_idle_then_the_lowest_and_only_as_much_as_needed)
{
    struct resident *equal = add(0, 8), *low = add(-5, 8), *lowest = add(-10, 8);
    struct resident *idle = add(50, 8), *asker = add(0, 0);

    idle->busy_ns = now - EVICT_AFTER;
    assert_int_equal(allocate(asker, 19), ROOM_TAKE);
    assert_int_equal(idle->evict_bytes, 8 * GIB);
    assert_int_equal(lowest->evict_bytes, 8 * GIB);
    assert_int_equal(low->evict_bytes, 3 * GIB);
    assert_int_equal(equal->evict_bytes, 0);
}

TEST(a_tenants_own_priorities_count_only_among_its_own_programs)
{
    struct resident *low = add(0, 8), *high = add(0, 8), *stranger = add(0, 8);

    low->scope = high->scope = "a tenant";
    low->priority_in_scope = -10;
    high->priority_in_scope = 50;
    high->swappable = stranger->swappable = false;
    assert_int_equal(allocate(stranger, 1), ROOM_REFUSED);
    residency_stop_asking(stranger, now);
    assert_int_equal(come_back(high, 9), ROOM_UNAVAILABLE);
    assert_int_equal(come_back(high, 8), ROOM_TAKE);
    assert_int_equal(low->evict_bytes, 8 * GIB);
}

TEST(the_last_victim_gives_a_margin_if_it_has_one)
{
    struct resident *lowest, *low, *asker;

    residency_init(&residency, EVICT_AFTER, 256 * GIB);
    lowest = add(-10, 8);
    low = add(-5, 8);
    asker = add(0, 0);
    assert_int_equal(allocate(asker, 2), ROOM_TAKE);
    assert_int_equal(lowest->evict_bytes, 3 * GIB);
    finish_eviction(lowest);
    residency_stop_asking(asker, now);

    assert_int_equal(allocate(asker, 5), ROOM_TAKE);
    assert_int_equal(lowest->evict_bytes, 5 * GIB);
    assert_int_equal(low->evict_bytes, 0);
}

TEST(an_asker_that_never_takes_its_room_does_not_delay_others_for_ever)
{
    struct resident *dawdler = add(0, 0), *other = add(0, 0);

    assert_int_equal(allocate(dawdler, 0), ROOM_TAKE);
    assert_int_equal(come_back(other, 0), ROOM_BEHIND);
    assert_ptr_equal(residency_blocker(&residency, other, now), dawdler);
    now += 2 * SEC;
    assert_int_equal(allocate(dawdler, 0), ROOM_TAKE);
    assert_int_equal(come_back(other, 0), ROOM_TAKE);
}

TEST(a_server_keeps_its_memory_between_requests)
{
    struct resident *server = add(50, 8), *trainer = add(-10, 0);

    now += EVICT_AFTER - 1;
    assert_int_equal(come_back(trainer, 1), ROOM_UNAVAILABLE);
    now++;
    assert_int_equal(come_back(trainer, 1), ROOM_TAKE);
    assert_int_equal(server->evict_bytes, GIB);
}

TEST(a_reservation_keeps_its_memory_even_when_idle)
{
    struct resident *reserved = add(-10, 8);

    reserved->reserved = true;
    now += 10 * EVICT_AFTER;
    assert_int_equal(allocate(add(100, 0), 1), ROOM_REFUSED);
}

TEST(nobody_is_evicted_for_an_allocation_that_still_would_not_fit)
{
    struct resident *low = add(-10, 8), *asker = add(0, 0);

    assert_int_equal(allocate(asker, 9), ROOM_BEHIND);
    assert_int_equal(allocate(asker, 9), ROOM_REFUSED);
    assert_int_equal(low->evict_bytes, 0);
}

TEST(an_allocation_is_not_refused_because_a_victims_report_is_late)
{
    struct resident *low = add(-10, 4), *asker = add(0, 0);

    assert_int_equal(allocate(asker, 6), ROOM_BEHIND);
    low->movable_bytes = 8 * GIB;
    assert_int_equal(allocate(asker, 6), ROOM_TAKE);
}

TEST(a_long_return_keeps_its_room_for_as_long_as_it_makes_progress)
{
    struct resident *low = add(-10, 8), *high = add(0, 0);

    assert_int_equal(come_back(low, 0), ROOM_TAKE);
    now += 5 * SEC;
    residency_note_return(low, now);
    assert_int_equal(allocate(high, 1), ROOM_BEHIND);
    now += 2 * SEC;
    assert_int_equal(allocate(high, 1), ROOM_TAKE);
    assert_int_equal(low->evict_bytes, GIB);
}

TEST(a_program_that_cannot_be_evicted_takes_nothing_from_a_busy_equal)
{
    struct resident *asker = add(0, 0);

    add(0, 8);
    asker->swappable = false;
    assert_int_equal(allocate(asker, 1), ROOM_REFUSED);
}

TEST(an_equal_keeps_its_memory_for_ten_times_as_long_as_its_swap_took)
{
    struct resident *first = add(0, 8), *second = add(0, 8);

    assert_int_equal(come_back(second, 1), ROOM_TAKE);
    now += 700 * MSEC;
    finish_eviction(first);
    residency_stop_asking(second, now);

    now += 7 * SEC - 1;
    assert_int_equal(come_back(first, 1), ROOM_AWAITS_TURN);
    now++;
    assert_int_equal(come_back(first, 1), ROOM_TAKE);
    assert_int_equal(second->evict_bytes, GIB);
}

TEST(a_request_measured_before_an_eviction_ended_evicts_no_more)
{
    struct resident *victim = add(-10, 8), *asker = add(0, 0);

    assert_int_equal(allocate(asker, 2), ROOM_TAKE);
    finish_eviction(victim);
    assert_int_equal(allocate(asker, 2), ROOM_TAKE);
    assert_int_equal(victim->evict_bytes, 0);

    assert_int_equal(allocate(asker, 1), ROOM_TAKE);
    assert_int_equal(victim->evict_bytes, GIB);
}

TEST(a_victim_cannot_take_back_the_memory_that_it_has_just_freed)
{
    struct resident *victim = add(-10, 8), *asker = add(0, 0);

    assert_int_equal(allocate(asker, 2), ROOM_TAKE);
    finish_eviction(victim);
    assert_int_equal(come_back(victim, 0), ROOM_BEHIND);

    now += 2 * SEC; /* the asker has been stopped */
    assert_int_equal(come_back(victim, 0), ROOM_TAKE);
}

TEST(a_program_that_does_not_drain_is_passed_over)
{
    struct resident *stuck = add(-10, 8), *next = add(-5, 1), *asker = add(0, 0);

    assert_int_equal(allocate(asker, 1), ROOM_TAKE);
    assert_int_equal(stuck->evict_until_ns, now + 2 * SEC);
    now = stuck->evict_until_ns;
    residency_end_eviction(stuck, false, now);
    allocate(asker, 1);
    assert_int_equal(allocate(asker, 1), ROOM_TAKE);
    assert_int_equal(next->evict_bytes, GIB);

    now += 100 * SEC;
    residency_end_eviction(next, false, now);
    allocate(asker, 1);
    assert_int_equal(allocate(asker, 1), ROOM_REFUSED);
}

TEST(the_likeliest_victim_prepares_for_a_return_that_would_not_fit)
{
    struct resident *server = add(50, 0), *equal = add(50, 8), *trainer = add(-10, 4);

    server->return_short_bytes = 5 * GIB;
    residency_forecast(&residency, now);
    assert_int_equal(trainer->prepare_bytes, 4 * GIB);
    assert_int_equal(equal->prepare_bytes, GIB);

    server->return_short_bytes = 0;
    residency_forecast(&residency, now);
    assert_int_equal(trainer->prepare_bytes + equal->prepare_bytes, 0);
}

/* A model of busy equals on a GPU that moves one GiB in each tick, in each direction. */
#define TICK (50 * MSEC)

static struct {
    uint64_t free_bytes, sizes[PROGRAMS_MAX];
    unsigned ticks_run[PROGRAMS_MAX];
} gpu;

static void tick_program(size_t index)
{
    struct resident *program = &residents[index];
    uint64_t swapped = gpu.sizes[index] - program->movable_bytes;
    struct room_request request = { swapped - MIN(swapped, gpu.free_bytes), true };

    if (program->evict_bytes) {
        program->movable_bytes -= GIB;
        gpu.free_bytes += GIB;
        program->evict_bytes -= GIB;
        if (program->evict_bytes == 0)
            residency_end_eviction(program, true, now);
    } else if (!swapped) {
        residency_stop_asking(program, now);
        program->busy_ns = now;
        gpu.ticks_run[index]++;
    } else if (residency_ask(&residency, program, request, now) == ROOM_TAKE && gpu.free_bytes) {
        program->movable_bytes += GIB;
        gpu.free_bytes -= GIB;
    }
}

PROPERTY(equals_that_do_not_fit_together_all_run_and_seldom_swap, 200)
{
    const unsigned ticks = 20000;
    unsigned productive = 0;

    begin(NULL);
    memset(&gpu, 0, sizeof(gpu));
    gpu.free_bytes = 16 * GIB;
    for (int64_t programs = between(2, PROGRAMS_MAX); programs--;) {
        gpu.sizes[count] = (uint64_t)between(1, 16) * GIB;
        add(0, 0);
    }
    for (unsigned tick = 0; tick < ticks; tick++, now += TICK) {
        size_t first = below(count);
        bool ran = false;

        for (size_t i = 0; i < count; i++) {
            tick_program((first + i) % count);
            ran |= residents[(first + i) % count].busy_ns == now;
        }
        productive += ran;
    }
    for (size_t i = 0; i < count; i++)
        assert_in_range(gpu.ticks_run[i], ticks / 200, ticks);
    assert_in_range(productive, ticks * 8 / 10, ticks);
}

#define residency_test(name) cmocka_unit_test_setup(name, begin)

int main(void)
{
    const struct CMUnitTest tests[] = {
        residency_test(memory_is_taken_from_the_idle_then_the_lowest_and_only_as_much_as_needed),
        residency_test(a_tenants_own_priorities_count_only_among_its_own_programs),
        residency_test(the_last_victim_gives_a_margin_if_it_has_one),
        residency_test(an_asker_that_never_takes_its_room_does_not_delay_others_for_ever),
        residency_test(a_server_keeps_its_memory_between_requests),
        residency_test(a_reservation_keeps_its_memory_even_when_idle),
        residency_test(nobody_is_evicted_for_an_allocation_that_still_would_not_fit),
        residency_test(an_allocation_is_not_refused_because_a_victims_report_is_late),
        residency_test(a_long_return_keeps_its_room_for_as_long_as_it_makes_progress),
        residency_test(a_program_that_cannot_be_evicted_takes_nothing_from_a_busy_equal),
        residency_test(an_equal_keeps_its_memory_for_ten_times_as_long_as_its_swap_took),
        residency_test(a_request_measured_before_an_eviction_ended_evicts_no_more),
        residency_test(a_victim_cannot_take_back_the_memory_that_it_has_just_freed),
        residency_test(a_program_that_does_not_drain_is_passed_over),
        residency_test(the_likeliest_victim_prepares_for_a_return_that_would_not_fit),
        property_test(equals_that_do_not_fit_together_all_run_and_seldom_swap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
