#include "client/gate/memory/account.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/units.h"
#include "client/gate/memory/allocation.h"
#include "client/gate/memory/ledgers.h"
#include "client/gate/memory/pools.h"
#include "client/gate/settings.h"

/* Two processes whose claims collide both step back, for a random time up to this. */
#define BACK_OFF_NS (200 * USEC)

enum {
    CLAIM_TRIES = 50,
};

struct list memory_accounts = { &memory_accounts, &memory_accounts };
static pthread_mutex_t lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;

void memory_lock(void)
{
    pthread_mutex_lock(&lock);
}

void memory_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

/* Opening */

/* A forked child has none of its parent's GPU memory, and none of its locks on the ledgers. */
static void reset_in_child(void)
{
    /* Keeps the old state reachable, for leak checkers. */
    static struct list abandoned __attribute__((used, unused));

    lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    abandoned = memory_accounts;
    list_init(&memory_accounts);
    allocations_reset_in_child();
    pools_reset_in_child();
    ledgers_reset_in_child();
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}

static struct memory_account *find_by_uuid(const char *uuid)
{
    list_for_each (account, &memory_accounts, struct memory_account, link)
        if (strcmp(account->uuid, uuid) == 0)
            return account;
    return NULL;
}

static struct memory_account *create(const char *uuid)
{
    struct memory_account *account = calloc(1, sizeof(*account));

    if (!account)
        return NULL;
    snprintf(account->uuid, sizeof(account->uuid), "%s", uuid);
    account->gpu = ledger_key(0, uuid);
    account->limit_reported = NO_MEMORY_LIMIT;
    list_init(&account->allocations);
    list_init(&account->pools);
    list_append(&memory_accounts, &account->link);
    ledgers_admit(account);
    return account;
}

struct memory_account *account_of_uuid(const char *uuid)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct memory_account *account;

    pthread_once(&once, watch_forks);
    ledgers_start();
    memory_lock();
    account = find_by_uuid(uuid);
    if (!account)
        account = create(uuid);
    memory_unlock();
    return account;
}

static struct memory_account *find_by_device(const struct memory_vendor *vendor, int device)
{
    list_for_each (account, &memory_accounts, struct memory_account, link)
        if (account->vendor == vendor && account->device == device)
            return account;
    return NULL;
}

struct memory_account *account_of_device(const struct memory_vendor *vendor, int device)
{
    struct memory_account *account;
    char uuid[UUID_BYTES];

    memory_lock();
    account = find_by_device(vendor, device);
    memory_unlock();
    if (account || device < 0 || !vendor_identify(vendor, device, uuid))
        return account;
    account = account_of_uuid(uuid);
    memory_lock();
    if (account && !account->vendor) {
        account->vendor = vendor;
        account->device = device;
    }
    memory_unlock();
    return account;
}

/* Charging */

static void set_claim(struct memory_account *account, uint64_t bytes)
{
    for (size_t role = 0; role < LEDGER_ROLES; role++)
        if (account->slots[role])
            account->slots[role]->claim = bytes;
}

static void set_bytes(struct memory_account *account, uint64_t bytes)
{
    account->bytes = bytes;
    account->changes++;
    for (size_t role = 0; role < LEDGER_ROLES; role++)
        if (account->slots[role])
            account->slots[role]->bytes = bytes;
}

bool account_is_limited(struct memory_account *account)
{
    ledgers_read_limits(account);
    for (size_t scope = 0; scope < SCOPE_COUNT; scope++)
        if (account->limits[scope].bytes != NO_MEMORY_LIMIT)
            return true;
    return false;
}

enum fit {
    FITS,
    CONTENDED, /* the bytes fit unless other processes get what they are claiming */
    TOO_MUCH,
};

static enum fit try_to_charge(struct memory_account *account, uint64_t bytes)
{
    enum fit verdict = FITS;

    set_claim(account, bytes);
    for (enum limit_scope scope = 0; scope < SCOPE_COUNT && verdict != TOO_MUCH; scope++) {
        uint64_t limit = account->limits[scope].bytes;
        struct ledger_sum sum;

        if (limit == NO_MEMORY_LIMIT)
            continue;
        sum = ledgers_sum(account, scope);
        if (!range_fits(sum.bytes, bytes, limit))
            verdict = TOO_MUCH;
        else if (!range_fits(sum.bytes, sum.claims, limit))
            verdict = CONTENDED;
    }
    if (verdict == FITS)
        set_bytes(account, account->bytes + bytes);
    set_claim(account, 0);
    return verdict;
}

bool account_charge(struct memory_account *account, uint64_t bytes)
{
    enum fit verdict;

    if (bytes == 0)
        return true;
    ledgers_replace_closed();
    ledgers_read_limits(account);
    verdict = try_to_charge(account, bytes);
    for (unsigned tries = 0; verdict != FITS && tries < CLAIM_TRIES; tries++) {
        uint64_t random = (uint64_t)clock_now();

        if (verdict == CONTENDED)
            sleep_until(clock_now() + (int64_t)random_below(&random, BACK_OFF_NS));
        ledgers_reap_for(account);
        verdict = try_to_charge(account, bytes);
        if (verdict == TOO_MUCH)
            break;
    }
    return verdict == FITS;
}

void account_overdraw(struct memory_account *account, uint64_t bytes)
{
    if (bytes == 0)
        return;
    ledgers_replace_closed();
    set_bytes(account, account->bytes + bytes);
}

void account_refund(struct memory_account *account, uint64_t bytes)
{
    if (bytes == 0)
        return;
    ledgers_replace_closed();
    set_bytes(account, account->bytes - bytes);
}

void account_set_swapped(struct memory_account *account, uint64_t bytes)
{
    ledgers_replace_closed();
    account->swapped = bytes;
    account->changes++;
    for (size_t role = 0; role < LEDGER_ROLES; role++)
        if (account->slots[role])
            account->slots[role]->swapped = bytes;
}

/* What is left */

static uint64_t left_under(const struct memory_account *account, enum limit_scope scope)
{
    uint64_t limit = account->limits[scope].bytes, used;

    if (limit == NO_MEMORY_LIMIT)
        return NO_MEMORY_LIMIT;
    used = ledgers_sum(account, scope).bytes;
    return limit - MIN(used, limit);
}

struct memory_room account_room(struct memory_account *account)
{
    struct memory_room room = { NO_MEMORY_LIMIT, NO_MEMORY_LIMIT };

    if (!account_is_limited(account))
        return room;
    ledgers_reap_for(account);
    for (enum limit_scope scope = 0; scope < SCOPE_COUNT; scope++) {
        uint64_t left = left_under(account, scope);

        room.limit = MIN(room.limit, account->limits[scope].bytes);
        room.left = MIN(room.left, left);
    }
    return room;
}

bool account_is_overdrawn(struct memory_account *account)
{
    if (!account_is_limited(account))
        return false;
    ledgers_reap_for(account);
    for (enum limit_scope scope = 0; scope < SCOPE_COUNT; scope++)
        if (ledgers_sum(account, scope).bytes > account->limits[scope].bytes)
            return true;
    return false;
}

void account_report_refusal(struct memory_account *account, uint64_t bytes)
{
    static const char *const names[SCOPE_COUNT] = {
        [SCOPE_RUN] = "this run's --memory limit",
        [SCOPE_CLASS] = "the memory limit of this program's class",
        [SCOPE_TENANT] = "this tenant's device_memory limit",
    };
    enum limit_scope tightest = 0;
    uint64_t limit;

    for (enum limit_scope scope = 1; scope < SCOPE_COUNT; scope++)
        if (left_under(account, scope) < left_under(account, tightest))
            tightest = scope;
    limit = account->limits[tightest].bytes;
    if (limit == account->limit_reported)
        return;
    account->limit_reported = limit;
    gate_log("out of GPU memory: %s more would exceed %s of %s, with %s in use",
             format_bytes(bytes).text, names[tightest], format_bytes(limit).text,
             format_bytes(ledgers_sum(account, tightest).bytes).text);
}
