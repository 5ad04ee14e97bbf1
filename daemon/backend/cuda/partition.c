/*
 * CU masks are implemented as green contexts. The SMs are split once into the smallest groups that
 * the driver allows. Any set of those groups makes a green context, which shares the device's
 * memory and modules. Creating a green context waits for every running kernel, so the most recently
 * used few dozen are cached.
 */
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "daemon/backend/cuda/internal.h"

enum {
    PARTITIONS_MAX = 48, /* each holds about 5 MiB of the device */
};

struct partition {
    struct list link; /* in the cache */
    struct cu_set cus;
    CUgreenCtx context;
    unsigned users;
};

/* The SMs that fill no group, if any, come last as a group of their own. */
struct split {
    struct cuda_resource groups[CU_MAX + 1];
    unsigned count;
};

static struct split split;
static uint16_t group_of_cu[CU_MAX];
static unsigned cu_count;
static bool sms_mapped;
static struct region marks; /* a byte for each SM, for map_sms_to_groups() */

static struct list cache = { &cache, &cache }; /* the least recently used first */
static unsigned cached, in_use;

static bool split_with(const struct cuda_resource *whole, unsigned flags, struct split *result)
{
    struct cuda_resource rest = { 0 };
    unsigned count = whole->sm_count;

    if (cuda.cuDevSmResourceSplitByCount(result->groups, &count, whole, &rest, flags, 2) !=
        CUDA_SUCCESS)
        return false;
    if (rest.type == CU_DEV_RESOURCE_TYPE_SM && rest.sm_count > 0)
        result->groups[count++] = rest;
    result->count = count;
    return count > 1;
}

static bool split_device(CUdevice device, struct split *result)
{
    struct cuda_resource whole = { 0 };

    if (!cuda.cuGreenCtxStreamCreate ||
        cuda.cuDeviceGetDevResource(device, &whole, CU_DEV_RESOURCE_TYPE_SM) != CUDA_SUCCESS ||
        whole.sm_count > CU_MAX)
        return false;
    return split_with(&whole, CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING, result) ||
           split_with(&whole, 0, result);
}

unsigned cuda_partition_granule(CUdevice device)
{
    struct split *trial = calloc(1, sizeof(*trial));
    unsigned granule = trial && split_device(device, trial) ? trial->groups[0].sm_count : 0;

    free(trial);
    return granule;
}

int cuda_partitions_open(struct reason *why)
{
    if (!split_device(cuda_device.id, &split))
        return 0;
    for (unsigned group = 0; group < split.count; group++)
        for (unsigned i = 0; i < split.groups[group].sm_count; i++)
            group_of_cu[cu_count++] = (uint16_t)group;
    marks.bytes = CU_MAX;
    return cuda_host_allocate(&marks, why);
}

/* The set holds the numbers of groups, not of CUs. */
static int make_context(const struct cu_set *groups, CUgreenCtx *context, struct reason *why)
{
    struct cuda_resource *chosen = calloc(split.count, sizeof(*chosen));
    CUdevResourceDesc description;
    unsigned count = 0;
    int r;

    if (!chosen)
        return fail_no_memory(why);
    cu_set_for_each (group, groups)
        chosen[count++] = split.groups[group];
    r = cuda_call(why, cuDevResourceGenerateDesc, &description, chosen, count);
    if (r == 0)
        r = cuda_call(why, cuGreenCtxCreate, context, description, cuda_device.id,
                      CU_GREEN_CTX_DEFAULT_STREAM);
    free(chosen);
    return r;
}

static int mark_sms_of(const struct cu_set *groups, struct reason *why)
{
    CUgreenCtx context;
    CUstream stream;
    int r = make_context(groups, &context, why);

    if (r < 0)
        return r;
    memset(marks.host, 0, marks.bytes);
    r = cuda_call(why, cuGreenCtxStreamCreate, &stream, context, CU_STREAM_NON_BLOCKING, 0);
    if (r == 0) {
        r = cuda_mark_sms(stream, marks.address, cu_count, why);
        if (r == 0)
            r = cuda_call(why, cuStreamSynchronize, stream);
        cuda.cuStreamDestroy(stream);
    }
    cuda.cuGreenCtxDestroy(context);
    return r;
}

/* Whether every group has the right number of SMs, and no aligned granule straddles two groups. */
static bool fits_layout(const uint16_t *group_of_sm)
{
    unsigned granule = split.groups[0].sm_count;
    uint16_t members[CU_MAX] = { 0 };

    for (unsigned sm = 0; sm < cu_count; sm++) {
        unsigned group = group_of_sm[sm];

        if (group >= split.count || ++members[group] > split.groups[group].sm_count ||
            group != group_of_sm[sm - sm % granule])
            return false;
    }
    return true;
}

/*
 * CU n should be the SM whose %smid is n, but the driver does not say which SMs a group has. So a
 * kernel runs on the groups whose number has bit 0 set, then on those with bit 1 set, and so on.
 * The rounds in which an SM is marked give the bits of its group's number. If the result does not
 * fit the layout, CUs stay numbered by group.
 */
static int map_sms_to_groups(struct reason *why)
{
    const unsigned char *marked = marks.host;
    uint16_t group_of_sm[CU_MAX] = { 0 };

    for (unsigned bit = 1; bit < split.count; bit <<= 1) {
        struct cu_set groups = { 0 };
        int r;

        for (unsigned group = 0; group < split.count; group++)
            if (group & bit)
                cu_set_add(&groups, group);
        r = mark_sms_of(&groups, why);
        if (r < 0)
            return r;
        for (unsigned sm = 0; sm < cu_count; sm++)
            group_of_sm[sm] |= marked[sm] ? bit : 0;
    }
    if (fits_layout(group_of_sm))
        memcpy(group_of_cu, group_of_sm, sizeof(group_of_cu));
    sms_mapped = true;
    return 0;
}

static int find_groups(const struct cu_set *cus, struct cu_set *groups, struct reason *why)
{
    unsigned sm_count = 0;
    int r;

    if (cu_set_next(cus, cu_count) != CU_MAX)
        return fail(why, -ENOTSUP, "the driver cannot confine work to those CUs");
    r = sms_mapped ? 0 : map_sms_to_groups(why);
    if (r < 0)
        return r;

    *groups = (struct cu_set){ 0 };
    cu_set_for_each (cu, cus)
        cu_set_add(groups, group_of_cu[cu]);
    cu_set_for_each (group, groups)
        sm_count += split.groups[group].sm_count;
    if (sm_count != cu_set_count(cus))
        return fail(why, -ENOTSUP, "the mask divides SMs that the driver grants only together");
    return 0;
}

static void evict_one(void)
{
    list_for_each (partition, &cache, struct partition, link) {
        if (partition->users == 0) {
            list_remove(&partition->link);
            cuda.cuGreenCtxDestroy(partition->context);
            free(partition);
            cached--;
            return;
        }
    }
}

static int create(const struct cu_set *cus, struct partition **partition, struct reason *why)
{
    struct partition *made;
    struct cu_set groups;
    int r = find_groups(cus, &groups, why);

    if (r < 0)
        return r;
    if (cached >= PARTITIONS_MAX)
        evict_one();
    made = calloc(1, sizeof(*made));
    if (!made)
        return fail_no_memory(why);
    r = make_context(&groups, &made->context, why);
    if (r < 0) {
        free(made);
        return r;
    }
    made->cus = *cus;
    list_append(&cache, &made->link);
    cached++;
    *partition = made;
    return 0;
}

static struct partition *find(const struct cu_set *cus)
{
    list_for_each (partition, &cache, struct partition, link)
        if (cu_set_equal(&partition->cus, cus))
            return partition;
    return NULL;
}

int cuda_partition_get(const struct cu_set *cus, struct partition **partition, struct reason *why)
{
    struct partition *found = find(cus);
    int r = found ? 0 : create(cus, &found, why);

    if (r < 0)
        return r;
    if (found->users++ == 0)
        in_use++;
    *partition = found;
    return 0;
}

int cuda_partition_share(struct partition *partition, struct reason *why)
{
    if (in_use > PARTITIONS_MAX - CUDA_STREAMS_MAX)
        return fail(why, -ENOSPC, "graphs hold too many different CU sets");
    partition->users++;
    return 0;
}

void cuda_partition_put(struct partition *partition)
{
    if (partition && --partition->users == 0) {
        in_use--;
        list_move_to_end(&cache, &partition->link);
    }
}

CUgreenCtx cuda_partition_context(const struct partition *partition)
{
    return partition->context;
}
