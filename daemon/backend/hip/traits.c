#include "daemon/backend/hip/traits.h"

#include <fnmatch.h>
#include <string.h>

struct hip_traits hip_traits_of(int version)
{
    return (struct hip_traits){
        .newest_code_object = 4U + (version >= HIP_RELEASE(5, 3)) + (version >= HIP_RELEASE(6, 2)),
        .loads_generic_code = version >= HIP_RELEASE(6, 4),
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

/* Leaves the count of CUs 0. */
static struct hip_chip usual_chip(const char *target)
{
    /* The largest part of each family. The last row takes the rest. */
    static const struct {
        const char *targets;
        unsigned granule, engines, dies, queues;
    } families[] = {
        { "gfx90[8a]*", 1, 8, 1, 24 }, { "gfx9[45]*", 1, 32, 8, 24 }, { "gfx[89]*", 1, 4, 1, 24 },
        { "gfx1100*", 2, 6, 1, 8 },    { "gfx12*", 2, 4, 1, 4 },      { "*", 2, 4, 1, 8 },
    };
    size_t i = 0;

    while (fnmatch(families[i].targets, target, 0) != 0)
        i++;
    return (struct hip_chip){
        .cus.granule = families[i].granule,
        .cus.engines = families[i].engines,
        .cus.dies = families[i].dies,
        .queues = families[i].queues,
    };
}

static struct hip_chip refined(struct hip_chip chip, const struct kfd_gpu *gpu)
{
    const unsigned dies = MAX(gpu->dies, 1);

    if (gpu->engines > 0 && gpu->engines <= chip.cus.count && gpu->engines % dies == 0) {
        chip.cus.engines = gpu->engines;
        chip.cus.dies = dies;
    }
    if (gpu->queues > 0)
        chip.queues = gpu->queues;
    return chip;
}

struct hip_chip hip_chip_of(const struct hip_properties *properties)
{
    struct hip_chip chip = usual_chip(properties->target);
    struct kfd_gpu gpus[KFD_GPUS_MAX];
    const size_t count = kfd_list_gpus(gpus);

    chip.cus.count = MIN((unsigned)properties->multiprocessors * chip.cus.granule, CU_MAX);
    /* The partitions of one GPU differ only in their PCI function, and are alike. */
    for (const struct kfd_gpu *gpu = gpus; gpu < gpus + count; gpu++)
        if (gpu->pci_domain == (unsigned)properties->pci_domain &&
            gpu->pci_bus == (unsigned)properties->pci_bus &&
            gpu->pci_device == (unsigned)properties->pci_device)
            return refined(chip, gpu);
    return chip;
}

struct hip_chip hip_chip_in_topology(const struct kfd_gpu *gpu)
{
    struct hip_chip chip = usual_chip(gpu->architecture);

    chip.cus.count = MIN(gpu->cus, CU_MAX);
    return refined(chip, gpu);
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
