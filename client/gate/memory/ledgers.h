/*
 * The ledgers in which this process has slots. Each slot shows the same bytes. A limit is checked
 * in every ledger, because no one ledger has all the processes while the daemon is away or new.
 */
#pragma once

#include "client/gate/memory/account.h"

/*
 * Call without the memory lock. The first call opens the ledgers, and starts the thread that
 * rejoins a restarted daemon and that reads the driver's figures.
 */
void ledgers_start(void);

/* Call everything below with the memory lock. */

/* Gives a new account, which must be in memory_accounts, its slots and its limits. */
void ledgers_admit(struct memory_account *account);

/* Updates account->limits with what the daemon has last written. */
void ledgers_read_limits(struct memory_account *account);

/* Returns what the account's group holds and claims, including the account itself. */
struct ledger_sum ledgers_sum(const struct memory_account *account, enum limit_scope scope);

/* Returns what the tenant's processes, or with no daemon the run's, have on the account's GPU. */
uint64_t ledgers_sum_gpu(const struct memory_account *account);

/*
 * A program that closes a ledger's descriptor loses its slots there to other processes. This stops
 * using such ledgers, and takes new slots in the user's ledger. Call it before writing to a slot.
 */
void ledgers_replace_closed(void);

/* Empties the slots of processes that have died. */
void ledgers_reap(void);

/* The same, for only the slots that count against the account's limits. */
void ledgers_reap_for(const struct memory_account *account);
void ledgers_reset_in_child(void);
