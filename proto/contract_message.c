#include "proto/contract_message.h"

struct contract contract_from_message(const Gpuarb__Contract *message)
{
    const Gpuarb__CuMask *mask = message->cu_mask;
    struct contract contract = {
        .priority = message->priority,
        .deadline_ns = message->deadline_ns,
        .period_ns = message->period_ns,
        .budget_ns = message->budget_ns,
        .timeout_ns = message->timeout_ns,
        .weight = message->weight,
        .cap = message->cap,
        .cu_count = message->cus,
        .has_mask = mask,
        .exclusive = message->exclusive,
        .overlap = message->overlap,
        .skip_late = message->on_late == GPUARB__ON_LATE__ON_LATE_SKIP,
        .out_of_order = message->out_of_order,
    };
    struct reason unused;

    if (mask && cu_set_from_words(&contract.mask, mask->words, mask->n_words, &unused) < 0)
        contract.mask = (struct cu_set){ 0 };
    return contract;
}
