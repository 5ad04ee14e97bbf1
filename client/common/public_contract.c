#include "client/common/public_contract.h"

#include <string.h>

_Static_assert(sizeof(struct cu_set) == sizeof(struct gpuarb_cu_mask), "masks are copied as bytes");

struct contract contract_from_public(const struct gpuarb_contract *theirs)
{
#define FROM_FIELD(id, kind, member, key, ...) .member = theirs->key,
#define FROM_BIT(id, kind, member, ...) .member = (theirs->flags & GPUARB_##id) != 0,
    struct contract ours = { CONTRACT_TERMS(FROM_FIELD, FROM_BIT) };

    if (theirs->cu_mask)
        memcpy(&ours.mask, theirs->cu_mask, sizeof(ours.mask));
    return ours;
}

struct gpuarb_contract contract_to_public(const struct contract *ours, struct gpuarb_cu_mask *mask)
{
    const struct gpuarb_cu_mask *cus = ours->has_mask ? mask : NULL;
    struct gpuarb_contract theirs = { .size = sizeof(theirs) };

    memcpy(mask, &ours->mask, sizeof(*mask));
#define TO_FIELD(id, kind, member, key, ...)                                                       \
    theirs.key = _Generic(theirs.key, const struct gpuarb_cu_mask *: cus, default: ours->member);
#define TO_BIT(id, kind, member, ...) theirs.flags |= ours->member ? GPUARB_##id : 0;
    CONTRACT_TERMS(TO_FIELD, TO_BIT)
    return theirs;
}
