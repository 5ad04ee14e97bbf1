/* What a worker process does instead of serving a device, if its first order is ORDER_SURVEY. */
#pragma once

#include "daemon/link/link.h"

/* Answers that order and all that follow it. */
_Noreturn void survey_serve(struct order *order);
