#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/backend/hip/traits.h"
#include "tests/test.h"

TEST(each_trait_begins_with_its_release)
{
    assert_int_equal(hip_traits_of(50221153).newest_code_object, 4);
    assert_int_equal(hip_traits_of(HIP_RELEASE(5, 7)).newest_code_object, 5);
    assert_int_equal(hip_traits_of(60342134).newest_code_object, 6);
    assert_false(hip_traits_of(HIP_RELEASE(5, 7) - 1).masks_count_pairs);
    assert_true(hip_traits_of(HIP_RELEASE(5, 7)).masks_count_pairs);
    assert_false(hip_traits_of(HIP_RELEASE(6, 2) - 1).exports_memory);
    assert_true(hip_traits_of(HIP_RELEASE(6, 2)).exports_memory);
    assert_false(hip_traits_of(HIP_RELEASE(7, 1) - 1).imports_fd_by_value);
    assert_true(hip_traits_of(HIP_RELEASE(7, 1)).imports_fd_by_value);
    assert_true(hip_traits_of(HIP_RELEASE(7, 14)).honours_priority);
    assert_false(hip_traits_of(HIP_RELEASE(7, 17)).honours_priority);
}

TEST(a_mask_counts_what_the_release_counts)
{
    const struct hip_traits old = hip_traits_of(50221153), new = hip_traits_of(60342134);
    const struct cu_layout rdna = { .count = 96, .granule = 2 },
                           cdna = { .count = 104, .granule = 1 };
    uint32_t words[CU_MAX / 32];
    struct reason why;
    struct cu_set cus;

    assert_int_equal(cu_set_parse(&cus, "0-1,4-5,94-95", &why), 0);
    assert_int_equal(hip_mask_words(&old, &rdna, &cus, words), 3);
    assert_memory_equal(words, ((uint32_t[]){ 0x33, 0, 0xc0000000 }), 3 * sizeof(*words));
    assert_int_equal(hip_mask_words(&new, &rdna, &cus, words), 2);
    assert_memory_equal(words, ((uint32_t[]){ 0x5, 0x8000 }), 2 * sizeof(*words));
    assert_int_equal(hip_mask_words(&new, &cdna, &cus, words), 4);
    assert_memory_equal(words, ((uint32_t[]){ 0x33, 0, 0xc0000000, 0 }), 4 * sizeof(*words));
}

static void assert_chip(struct hip_chip chip, const char *expected)
{
    char text[64];

    snprintf(text, sizeof(text), "%u CUs by %u, %u engines, %u dies, %u queues", chip.cus.count,
             chip.cus.granule, chip.cus.engines, chip.cus.dies, chip.queues);
    assert_string_equal(text, expected);
}

/* With a topology whose only node, number 3, has these properties. */
static struct hip_chip chip_with(const struct hip_properties *properties, const char *text)
{
    char folder[] = "/tmp/gpuarb-topology-XXXXXX", node[64], path[96];
    struct hip_chip chip;
    FILE *file;

    assert_non_null(mkdtemp(folder));
    snprintf(node, sizeof(node), "%s/3", folder);
    snprintf(path, sizeof(path), "%s/properties", node);
    assert_int_equal(mkdir(node, 0700), 0);
    file = fopen(path, "we");
    if (!file)
        fail_msg("cannot write %s", path);
    fputs(text, file);
    fclose(file);
    setenv("GPUARB_KFD_TOPOLOGY", folder, true);
    chip = hip_chip_of(properties);
    assert_int_equal(unlink(path) | rmdir(node) | rmdir(folder), 0);
    return chip;
}

TEST(the_drivers_topology_describes_the_chip)
{
    const struct hip_properties mi300a = {
        .target = "gfx942:sramecc+:xnack-",
        .multiprocessors = 228,
        .pci_domain = 1,
        .pci_bus = 2,
    };

    assert_chip(chip_with(&mi300a, "simd_count 912\narray_count 24\nsimd_arrays_per_engine 1\n"
                                   "location_id 513\ndomain 1\nnum_cp_queues 20\nnum_xcc 6\n"),
                "228 CUs by 1, 24 engines, 6 dies, 20 queues");
}

TEST(other_devices_nodes_and_nonsense_are_passed_over)
{
    const struct hip_properties radeon = { .target = "gfx1100",
                                           .multiprocessors = 48,
                                           .pci_bus = 3 };
    const char *usual = "96 CUs by 2, 6 engines, 1 dies, 8 queues";

    assert_chip(chip_with(&radeon, "simd_count 4\narray_count 1\nlocation_id 1024\n"), usual);
    assert_chip(chip_with(&radeon, "simd_count 4\narray_count 5000\nlocation_id 768\n"), usual);
    assert_chip(chip_with(&radeon, "simd_count 4\narray_count 7\nnum_xcc 2\nlocation_id 768"),
                usual);
    assert_chip(hip_chip_of(&radeon), usual);
    assert_chip(hip_chip_of(&(struct hip_properties){ .target = "gfx906", .multiprocessors = 60 }),
                "60 CUs by 1, 4 engines, 1 dies, 24 queues");
    assert_chip(hip_chip_of(&(struct hip_properties){ .target = "gfx1201", .multiprocessors = 32 }),
                "64 CUs by 2, 4 engines, 1 dies, 4 queues");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_trait_begins_with_its_release),
        cmocka_unit_test(a_mask_counts_what_the_release_counts),
        cmocka_unit_test(the_drivers_topology_describes_the_chip),
        cmocka_unit_test(other_devices_nodes_and_nonsense_are_passed_over),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
