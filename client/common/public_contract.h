/* Conversions between struct contract and the library's public struct gpuarb_contract. */
#pragma once

#include <gpuarb.h>

#include "core/contract.h"

/* The bits of gpuarb_contract.flags that are terms. */
#define PUBLIC_NO_BIT(...)
#define PUBLIC_BIT(id, ...) | GPUARB_##id /* NOLINT(bugprone-macro-parentheses) */
#define PUBLIC_TERM_FLAGS (0 CONTRACT_TERMS(PUBLIC_NO_BIT, PUBLIC_BIT))

struct contract contract_from_public(const struct gpuarb_contract *theirs);

/* The result has no name and no device. It may point to *mask. */
struct gpuarb_contract contract_to_public(const struct contract *ours, struct gpuarb_cu_mask *mask);
