#include "core/pool.h"

#include <errno.h>

#include "tests/property.h"

#define GRANULE (2 * MIB)

enum {
    BUFFERS_MAX = 48,
    SLABS_MAX = 256,
};

static struct pool pool;
static struct slab *slabs[SLABS_MAX]; /* NULL once shed */
static size_t slab_count;
static struct extent *buffers[BUFFERS_MAX];

static void begin(void)
{
    pool_init(&pool);
    slab_count = 0;
    memset((void *)buffers, 0, sizeof(buffers));
}

static struct extent *take(uint64_t bytes)
{
    struct extent *extent;
    int r = pool_take(&pool, 0, bytes, &extent);

    if (r == -ENOSPC) {
        struct slab *slab = slabs[slab_count++] = malloc(sizeof(*slab));

        assert_non_null(slab);
        assert_int_equal(
            pool_add_slab(&pool, slab, 0, round_up(pool_slab_bytes(bytes), GRANULE), bytes), 0);
        r = pool_take(&pool, 0, bytes, &extent);
    }
    assert_int_equal(r, 0);
    assert_in_range(extent->bytes, bytes, bytes + POOL_ALIGNMENT - 1);
    return extent;
}

static void give_back(size_t index)
{
    if (buffers[index])
        pool_give_back(&pool, buffers[index]);
    buffers[index] = NULL;
}

static uint64_t taken_from(const struct slab *slab)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < BUFFERS_MAX; i++)
        bytes += buffers[i] && buffers[i]->slab == slab ? buffers[i]->bytes : 0;
    return bytes;
}

static void shed(uint64_t keep_bytes)
{
    uint64_t before = pool.reserved;

    for (struct slab *slab; (slab = pool_shed_slab(&pool, keep_bytes)); before = pool.reserved) {
        assert_int_equal(taken_from(slab), 0);
        assert_true(before > keep_bytes || pool.reserved == before);
        for (size_t i = 0; i < slab_count; i++)
            slabs[i] = slabs[i] == slab ? NULL : slabs[i];
        free(slab);
    }
    for (size_t i = 0; i < slab_count; i++)
        if (slabs[i] && taken_from(slabs[i]) == 0)
            assert_true(!slabs[i]->retired && pool.reserved <= keep_bytes);
}

static void end(void)
{
    for (size_t i = 0; i < BUFFERS_MAX; i++)
        give_back(i);
    shed(0);
    assert_int_equal(pool.used, 0);
    assert_int_equal(pool.reserved, 0);
    assert_true(!pool.free_small.root && !pool.free_large.root);
}

TEST(reserved_memory_follows_the_threshold)
{
    begin();
    for (size_t i = 0; i < 20; i++)
        buffers[i] = take(i % 2 ? GIB : 2 * GIB);
    assert_int_equal(pool.used, 30 * GIB);
    for (size_t i = 1; i < 20; i += 2)
        give_back(i);
    assert_int_equal(pool.used, 20 * GIB);
    assert_int_equal(pool.reserved, 30 * GIB);
    shed(25 * GIB);
    assert_int_equal(pool.reserved, 25 * GIB);
    shed(0);
    assert_int_equal(pool.reserved, 20 * GIB);
    end();
}

TEST(a_large_slab_is_reused_only_by_one_buffer_of_half_its_size_or_more)
{
    begin();
    pool_give_back(&pool, take(GIB));
    buffers[0] = take(KIB);
    buffers[1] = take(GIB / 2 - MIB);
    buffers[2] = take(GIB / 2);
    buffers[3] = take(GIB / 2);
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(buffers[i]->slab == slabs[0], i == 2);
    end();
}

TEST(the_smallest_hole_that_fits_is_taken)
{
    static const uint64_t sizes[] = { 3 * MIB, KIB, MIB, KIB, 2 * MIB, KIB };
    uint64_t offset;

    begin();
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
        buffers[i] = take(sizes[i]);
    offset = buffers[4]->offset;
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i += 2)
        give_back(i);
    buffers[0] = take(MIB + 1);
    assert_int_equal(buffers[0]->offset, offset);
    assert_int_equal(slab_count, 1);
    end();
}

/* Extents tile the slab, so none overlap, and no two free ones touch. */
static void check_tiling(struct slab *slab)
{
    uint64_t offset = 0, taken = 0;
    bool after_free = false;

    list_for_each (extent, &slab->extents, struct extent, in_slab) {
        assert_int_equal(extent->offset, offset);
        assert_int_equal(offset % POOL_ALIGNMENT, 0);
        assert_true(extent->taken || !after_free);
        after_free = !extent->taken;
        offset += extent->bytes;
        taken += extent->taken ? extent->bytes : 0;
    }
    assert_int_equal(offset, slab->bytes);
    assert_int_equal(taken, taken_from(slab));
}

static void check_pool(void)
{
    uint64_t reserved = 0, used = 0;

    for (size_t i = 0; i < slab_count; i++) {
        if (!slabs[i])
            continue;
        check_tiling(slabs[i]);
        reserved += slabs[i]->retired ? 0 : slabs[i]->bytes;
        used += slabs[i]->retired ? 0 : taken_from(slabs[i]);
    }
    assert_int_equal(pool.reserved, reserved);
    assert_int_equal(pool.used, used);
}

static uint64_t any_size(void)
{
    if (one_in(8)) /* where small turns large */
        return POOL_SHARED_SLAB_BYTES / 2 + between(-2 * POOL_ALIGNMENT, POOL_ALIGNMENT);
    return any_magnitude(28);
}

PROPERTY(buffers_never_overlap_and_the_figures_add_up, 300)
{
    begin();
    for (int step = 0; step < SLABS_MAX; step++) {
        size_t index = below(BUFFERS_MAX);
        struct slab *slab = slab_count ? slabs[below(slab_count)] : NULL;

        if (one_in(10)) {
            shed(any_magnitude(31));
        } else if (slab && one_in(20)) {
            pool_retire_slab(&pool, slab);
        } else if (buffers[index]) {
            give_back(index);
        } else {
            buffers[index] = take(any_size());
            assert_false(buffers[index]->slab->retired);
        }
        check_pool();
    }
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reserved_memory_follows_the_threshold),
        cmocka_unit_test(a_large_slab_is_reused_only_by_one_buffer_of_half_its_size_or_more),
        cmocka_unit_test(the_smallest_hole_that_fits_is_taken),
        property_test(buffers_never_overlap_and_the_figures_add_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
