/* Who trusts whom, and what they have used. Charge before allocating; more connections buy nothing.
 */
#pragma once

#include "daemon/server/server.h"

struct tenant {
    struct list in_server;
    unsigned refs;
    char name[NAME_MAX_BYTES + 1];
    const int64_t *limits;
    uint64_t used[QUOTA_COUNT];

    uint64_t turn;
    unsigned requests; /* handled in that turn */
};

/* Returns a reference, or NULL when out of memory. */
struct tenant *tenant_for(struct server *server, uid_t uid, const struct rule *rule);
struct tenant *tenant_ref(struct tenant *tenant);
void tenant_unref(struct tenant *tenant);

uint64_t quota_left(const struct tenant *tenant, enum quota quota);
int quota_take(struct tenant *tenant, enum quota quota, uint64_t amount, struct reason *why);
void quota_refund(struct tenant *tenant, enum quota quota, uint64_t amount);
