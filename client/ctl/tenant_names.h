/*
 * Connects tenants with the names of their users. The daemon knows users only by uid, because
 * looking up a name can block, so gpuarbctl looks the names up.
 */
#pragma once

#include "base/reason.h"
#include "proto/gpuarb.pb-c.h"
#include "proto/wire.h"

/* A tenant as a table shows it: "uid:1000 (alice)", or its name alone if it has no known user. */
struct tenant_label {
    char text[128];
};

/* Makes tenant_label() know the tenants of this status, and no others. */
void tenant_labels_learn(const Gpuarb__Status *status);
struct tenant_label tenant_label(const char *tenant);
struct tenant_label tenant_label_of_usage(const Gpuarb__UsageRow *row);

/*
 * If *word is not a tenant's name but a user's name or uid, replaces it with the name of that
 * user's tenant, which is allocated in the arena. Fails if the user has several tenants.
 */
int tenant_resolve(const char *socket, char **word, struct arena *arena, struct reason *why);
