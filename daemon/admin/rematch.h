/* Brings clients and tenants under the rules of a configuration that has just been reloaded. */
#pragma once

#include "daemon/state/daemon.h"

void rules_apply_again(struct daemon *daemon);
