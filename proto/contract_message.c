#include "proto/contract_message.h"

struct contract contract_from_message(const Gpuarb__Contract *message)
{
#define FROM_MESSAGE(id, kind, member, key, ...) .member = message->key,
    struct contract contract = { EACH_TERM(FROM_MESSAGE) };
    const Gpuarb__CuMask *mask = message->cu_mask;
    struct reason unused;

    if (mask && cu_set_from_words(&contract.mask, mask->words, mask->n_words, &unused) < 0)
        contract.mask = (struct cu_set){ 0 };
    return contract;
}

void contract_to_message(struct contract *contract, Gpuarb__Contract *message, Gpuarb__CuMask *mask)
{
    Gpuarb__CuMask *cus = contract->has_mask ? cu_set_to_message(&contract->mask, mask) : NULL;

#define TO_MESSAGE(id, kind, member, key, ...)                                                     \
    message->key = _Generic(message->key, Gpuarb__CuMask *: cus, default: contract->member);
    EACH_TERM(TO_MESSAGE)
}

void term_copy_in_message(enum term_id term, Gpuarb__Contract *to, const Gpuarb__Contract *from)
{
#define COPY(id, kind, member, key, ...) to->key = (term == TERM_##id ? from : to)->key;
    EACH_TERM(COPY)
}

Gpuarb__CuMask *cu_set_to_message(struct cu_set *cus, Gpuarb__CuMask *mask)
{
    *mask = (Gpuarb__CuMask)GPUARB__CU_MASK__INIT;
    mask->words = cus->words;
    mask->n_words = cu_set_word_count(cus);
    return mask;
}
