#include "daemon/state/ledger.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/state/tenant.h"

const int64_t wait_bounds_ns[WAIT_BOUNDS] = {
    10 * USEC, 25 * USEC, 50 * USEC, 100 * USEC, 250 * USEC, 500 * USEC, MSEC, 2500 * USEC,
    5 * MSEC,  10 * MSEC, 25 * MSEC, 50 * MSEC,  100 * MSEC, 250 * MSEC, SEC,  10 * SEC,
};

void tally_add(struct tally *tally, enum outcome outcome, int64_t wait_ns, int64_t run_ns)
{
    size_t bucket = 0;

    tally->ended[outcome]++;
    if (!ran_to_end(outcome))
        return;
    while (bucket < WAIT_BOUNDS && wait_ns > wait_bounds_ns[bucket])
        bucket++;
    tally->waits[bucket]++;
    tally->wait_ns = time_after(tally->wait_ns, MAX(wait_ns, 0));
    tally->run_ns = time_after(tally->run_ns, MAX(run_ns, 0));
}

static void forget(struct ledger *ledger)
{
    list_remove(&ledger->in_server);
    free(ledger);
}

static struct ledger *find_or_create(struct server *server, const char *name)
{
    struct ledger *created;

    list_for_each (ledger, &server->ledgers, struct ledger, in_server)
        if (strcmp(ledger->name, name) == 0)
            return ledger;
    created = calloc(1, sizeof(*created) + server->device_count * sizeof(*created->on_device));
    if (created) {
        memcpy(created->name, name, strlen(name));
        list_append(&server->ledgers, &created->in_server);
    }
    return created;
}

int ledger_open(struct server *server, struct tenant *tenant)
{
    tenant->ledger = find_or_create(server, tenant->name);
    if (!tenant->ledger)
        return -ENOMEM;
    tenant->ledger->tenant = tenant;
    for (size_t i = 0; i < server->device_count; i++)
        arbiter_restore_usage(&tenant->on_device[i], &tenant->ledger->on_device[i].saved_usage);
    return 0;
}

static void forget_excess(struct server *server)
{
    struct ledger *oldest = NULL;
    size_t dormant = 0;

    list_for_each (ledger, &server->ledgers, struct ledger, in_server)
        if (!ledger->tenant && dormant++ == 0)
            oldest = ledger;
    if (dormant > DORMANT_LEDGERS_MAX)
        forget(oldest);
}

void ledger_close(struct server *server, struct tenant *tenant)
{
    struct ledger *ledger = tenant->ledger;

    for (size_t i = 0; i < server->device_count; i++) {
        ledger->on_device[i].used_ns = ledger_used_ns(ledger, i);
        arbiter_save_usage(&tenant->on_device[i], &ledger->on_device[i].saved_usage);
    }
    ledger->tenant = NULL;
    list_remove(&ledger->in_server);
    list_append(&server->ledgers, &ledger->in_server);
    forget_excess(server);
}

int64_t ledger_used_ns(const struct ledger *ledger, size_t device)
{
    return ledger->on_device[device].used_ns +
           (ledger->tenant ? ledger->tenant->on_device[device].used_ns : 0);
}

void ledgers_free(struct server *server)
{
    list_for_each_safe (ledger, &server->ledgers, struct ledger, in_server)
        forget(ledger);
}
