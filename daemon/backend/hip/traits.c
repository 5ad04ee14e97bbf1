#include "daemon/backend/hip/traits.h"

#include <fnmatch.h>
#include <string.h>

#include "base/attribute.h"

enum {
    NODES_MAX = 256,
    PROPERTIES_MAX = 4096,
};

struct hip_traits hip_traits_of(int version)
{
    return (struct hip_traits){
        .newest_code_object = 4U + (version >= HIP_RELEASE(5, 3)) + (version >= HIP_RELEASE(6, 2)),
        /*
         * 7.14 is the last release known to honour priorities. Later releases may put every
         * priority on one queue.
         */
        .honours_priority = version < HIP_RELEASE(7, 15),
        .masks_count_pairs = version >= HIP_RELEASE(5, 7),
        .exports_memory = version >= HIP_RELEASE(6, 2),
        .imports_fd_by_value = version >= HIP_RELEASE(7, 1),
        .unpins_on_null_stream = version < HIP_RELEASE(6, 0),
    };
}

static struct hip_chip usual_chip(const struct hip_properties *properties)
{
    /* The largest part of each family. The last row takes the rest. */
    static const struct {
        const char *targets;
        unsigned granule, engines, dies, queues;
    } families[] = {
        { "gfx90[8a]*", 1, 8, 1, 24 }, { "gfx9[45]*", 1, 32, 8, 24 }, { "gfx[89]*", 1, 4, 1, 24 },
        { "gfx1100*", 2, 6, 1, 8 },    { "*", 2, 4, 1, 8 },
    };
    size_t i = 0;

    while (fnmatch(families[i].targets, properties->target, 0) != 0)
        i++;
    return (struct hip_chip){
        .cus.count = MIN((unsigned)properties->multiprocessors * families[i].granule, CU_MAX),
        .cus.granule = families[i].granule,
        .cus.engines = families[i].engines,
        .cus.dies = families[i].dies,
        .queues = families[i].queues,
    };
}

static unsigned property(const char *text, const char *key)
{
    return (unsigned)attribute_number(text, key);
}

static unsigned at_least_one(unsigned count)
{
    return count ? count : 1;
}

/* The partitions of one GPU differ only in their PCI function, and are alike. */
static bool is_node_of(const char *text, const struct hip_properties *properties)
{
    return property(text, "simd_count") > 0 &&
           property(text, "domain") == (unsigned)properties->pci_domain &&
           property(text, "location_id") >> 3 ==
               ((unsigned)properties->pci_bus << 5 | (unsigned)properties->pci_device);
}

struct hip_chip hip_chip_of(const struct hip_properties *properties, const char *topology)
{
    struct hip_chip chip = usual_chip(properties);
    char text[PROPERTIES_MAX];

    /* A container may read only some nodes, so a missing one does not end the list. */
    for (unsigned node = 0; node < NODES_MAX; node++) {
        unsigned engines, dies, queues;

        attribute_read(text, sizeof(text), "%s/%u/properties", topology, node);
        if (!is_node_of(text, properties))
            continue;
        engines =
            property(text, "array_count") / at_least_one(property(text, "simd_arrays_per_engine"));
        dies = at_least_one(property(text, "num_xcc"));
        queues = property(text, "num_cp_queues");
        if (engines > 0 && engines <= chip.cus.count && engines % dies == 0) {
            chip.cus.engines = engines;
            chip.cus.dies = dies;
        }
        if (queues > 0)
            chip.queues = queues;
        break;
    }
    return chip;
}

uint32_t hip_mask_words(const struct hip_traits *traits, const struct cu_layout *layout,
                        const struct cu_set *cus, uint32_t words[CU_MAX / 32])
{
    unsigned cus_per_bit = traits->masks_count_pairs ? MAX(layout->granule, 1) : 1;

    memset(words, 0, CU_MAX / 8);
    cu_set_for_each (cu, cus)
        words[cu / cus_per_bit / 32] |= UINT32_C(1) << (cu / cus_per_bit % 32);
    return (uint32_t)divide_up(layout->count / cus_per_bit, 32);
}
