/*
 * Stream-ordered pools and graph memory. The driver decides when these take and return memory, so
 * the gate charges what the driver says that they have reserved.
 */
#pragma once

#include "client/gate/memory/account.h"

struct memory_pool;

/* Call these two without the memory lock. */

/* The driver returns a pool's unused memory when the program waits for the device. */
void pools_after_wait(void);
void pools_release_idle(struct memory_account *account);

/* Call these with the lock. */

/* Brings the charges of the account's pools up to date. */
void pools_settle(struct memory_account *account);

/* The program has freed an allocation of the pool. */
void pool_take_back(struct memory_pool *pool, uint64_t bytes);

void pools_reset_in_child(void);
