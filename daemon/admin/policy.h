/* Brings the arbiters and the open queues under a new configuration's policy and minimums. */
#pragma once

#include "daemon/state/daemon.h"

/* Call this once the clients have their new rules and classes. */
void policy_apply_again(struct daemon *daemon);
