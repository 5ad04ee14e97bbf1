/*
 * A worker whose first order is ORDER_SURVEY serves no device. It asks NVML which processes use a
 * GPU, so that the daemon itself never loads a driver's library.
 */
#pragma once

#include "daemon/link/link.h"

/* Answers the first order and all later orders. */
_Noreturn void survey_serve(struct order *order);
