#include "client/slurm/gres.h"

#include "tests/test.h"

TEST(shards_are_counted_in_each_form_that_slurm_writes)
{
    assert_int_equal(gres_count_shards("shard:3(IDX:0)"), 3);
    assert_int_equal(gres_count_shards("shard:a100:5(0/8,5/8)"), 5);
    assert_int_equal(gres_count_shards("gpu:2(S:0,1),shard:8(S:0,1)"), 8);
    assert_int_equal(gres_count_shards("shard:a100:80,gpu:3,shard:2080:11"), 91);
    assert_int_equal(gres_count_shards("shard:2K"), 2048);
}

TEST(other_resources_are_no_shards)
{
    assert_int_equal(gres_count_shards("gpu:shard:2(IDX:0-1),shards:4,mps:100"), 0);
    assert_int_equal(gres_count_shards(""), 0);
    assert_int_equal(gres_count_shards(NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shards_are_counted_in_each_form_that_slurm_writes),
        cmocka_unit_test(other_resources_are_no_shards),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
