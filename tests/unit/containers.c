/* Compares the heap, the tree, the map and the list with plain arrays. */
#include "base/heap.h"
#include "base/list.h"
#include "base/map.h"
#include "base/tree.h"
#include "tests/property.h"

enum {
    ITEMS_MAX = 255,
    STEPS = 1000,
};

struct item {
    uint64_t key;
    bool present;
    struct heap_node in_heap;
    struct tree_node in_tree;
    struct list in_list;
};

static bool key_before(const struct heap_node *a, const struct heap_node *b)
{
    return container_of(a, struct item, in_heap)->key < container_of(b, struct item, in_heap)->key;
}

PROPERTY(a_heap_keeps_its_least_item_first, 100)
{
    struct item items[ITEMS_MAX] = { 0 };
    struct heap heap = { .before = key_before };
    size_t count = any_magnitude(8);

    for (int step = 0; step < STEPS; step++) {
        struct item *first = heap_first(&heap, struct item, in_heap);
        struct item *item = first && one_in(5) ? first : &items[below(count)];

        heap_remove(&heap, &item->in_heap);
        item->key = below(100);
        item->present = !one_in(3);
        if (item->present)
            heap_push(&heap, &item->in_heap);

        first = heap_first(&heap, struct item, in_heap);
        assert_true(!first || first->present);
        for (size_t i = 0; i < count; i++) {
            assert_int_equal(heap_holds(&heap, &items[i].in_heap), items[i].present);
            assert_true(!items[i].present || (first && first->key <= items[i].key));
        }
    }
}

TEST(a_heaps_root_has_few_children_after_many_pushes)
{
    static struct item items[1 << 16];
    struct heap heap = { .before = key_before };
    size_t children = 0;

    for (size_t i = 0; i < ARRAY_SIZE(items); i++) {
        items[i].key = i;
        heap_push(&heap, &items[i].in_heap);
    }
    for (const struct heap_node *child = heap.root->child; child; child = child->next)
        children++;
    assert_in_range(children, 1, 16);
}

PROPERTY(a_tree_walks_the_items_from_a_key_in_order, 30)
{
    struct item items[ITEMS_MAX] = { 0 };
    struct tree tree = { 0 };
    size_t count = any_magnitude(8);

    for (int step = 0; step < STEPS; step++) {
        struct item *item = &items[below(count)];
        uint64_t from = below(40);
        size_t expected = 0;

        tree_remove(&tree, &item->in_tree);
        item->key = below(40);
        item->present = !one_in(3);
        if (item->present)
            tree_insert(&tree, &item->in_tree,
                        (struct tree_key){ (int64_t)item->key / 8, (int64_t)item->key % 8 });

        for (size_t i = 0; i < count; i++)
            expected += items[i].present && items[i].key >= from;
        for (struct tree_node *node =
                 tree_first_from(&tree, (struct tree_key){ (int64_t)from / 8, (int64_t)from % 8 });
             node; node = tree_next(&tree, node), expected--) {
            item = tree_item(node, struct item, in_tree);
            assert_true(item->present && item->key >= from);
            from = item->key;
        }
        assert_int_equal(expected, 0);
    }
}

static void check_map(const struct map *map, const struct item *items, size_t count)
{
    size_t present = 0, walked = 0, cursor = 0;

    for (size_t i = 0; i < count; i++) {
        assert_ptr_equal(map_get(map, items[i].key), items[i].present ? &items[i] : NULL);
        present += items[i].present;
    }
    for (const struct item *item; (item = map_next(map, &cursor)); walked++)
        assert_true(item->present);
    assert_int_equal(walked, present);
    assert_int_equal(map->count, present);
}

/* A map chooses its own hash seed, so a test seed repeats the operations but not the collisions. */
PROPERTY(a_map_finds_what_was_put_and_not_removed, 100)
{
    struct item items[ITEMS_MAX] = { 0 };
    struct map map = { 0 };
    size_t count = any_magnitude(8), shift = below(57);

    for (size_t i = 0; i < count; i++)
        items[i].key = (uint64_t)i << shift;
    for (int step = 0; step < STEPS; step++) {
        struct item *item = &items[below(count)];
        bool put = !one_in(3);

        if (put)
            assert_int_equal(map_put(&map, item->key, item), 0);
        else
            assert_ptr_equal(map_remove(&map, item->key), item->present ? item : NULL);
        item->present = put;
        check_map(&map, items, count);
    }
    map_clear(&map);
    assert_null(map_get(&map, 0));
}

TEST(a_list_keeps_its_order_while_items_move_and_leave)
{
    static const uint64_t expected[] = { 2, 4, 0 };
    struct item items[5];
    struct list list;

    list_init(&list);
    for (size_t i = 0; i < ARRAY_SIZE(items); i++) {
        items[i].key = i;
        list_append(&list, &items[i].in_list);
    }
    list_move_to_end(&list, &items[0].in_list);
    list_for_each_safe (item, &list, struct item, in_list)
        if (item->key % 2)
            list_remove(&item->in_list);
    assert_false(list_linked(&items[1].in_list));
    list_remove(&items[1].in_list);

    assert_ptr_equal(list_last(&list, struct item, in_list), &items[0]);
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_ptr_equal(list_pop(&list, struct item, in_list), &items[expected[i]]);
    assert_null(list_pop(&list, struct item, in_list));
    assert_true(list_empty(&list));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        property_test(a_heap_keeps_its_least_item_first),
        cmocka_unit_test(a_heaps_root_has_few_children_after_many_pushes),
        property_test(a_tree_walks_the_items_from_a_key_in_order),
        property_test(a_map_finds_what_was_put_and_not_removed),
        cmocka_unit_test(a_list_keeps_its_order_while_items_move_and_leave),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
