#include "client/ctl/tenant_names.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/map.h"
#include "base/text.h"
#include "client/status/query.h"

/* A lookup may ask a directory server, so each name is kept for the life of the process. */
static struct map names_by_uid;
static struct map names_by_tenant; /* borrows the names of names_by_uid */

/* Returns "" if the user has no name, or when out of memory. */
static const char *user_name(uint32_t uid)
{
    const uint64_t key = (uint64_t)uid + 1;
    char *name = map_get(&names_by_uid, key);
    const struct passwd *user;

    if (name)
        return name;
    user = getpwuid(uid);
    name = strdup(user ? user->pw_name : "");
    if (name && map_put(&names_by_uid, key, name) == 0)
        return name;
    free(name);
    return "";
}

static uint64_t key_of(const char *tenant)
{
    return hash_bytes(0, tenant, strlen(tenant)) | 1;
}

/* When out of memory, a tenant is shown without its user. */
void tenant_labels_learn(const Gpuarb__Status *status)
{
    map_clear(&names_by_tenant);
    for (size_t i = 0; i < status->n_tenants; i++) {
        const Gpuarb__TenantStatus *tenant = status->tenants[i];

        if (tenant->owner_case)
            map_put(&names_by_tenant, key_of(tenant->name), (void *)user_name(tenant->uid));
    }
}

static struct tenant_label label_with(const char *tenant, const char *user)
{
    struct tenant_label label;

    if (user && *user)
        snprintf(label.text, sizeof(label.text), "%s (%s)", tenant, user);
    else
        snprintf(label.text, sizeof(label.text), "%s", tenant);
    return label;
}

struct tenant_label tenant_label(const char *tenant)
{
    return label_with(tenant, map_get(&names_by_tenant, key_of(tenant)));
}

struct tenant_label tenant_label_of_usage(const Gpuarb__UsageRow *row)
{
    return label_with(row->tenant, row->owner_case ? user_name(row->uid) : NULL);
}

static bool find_uid(const char *word, uint32_t *uid)
{
    const struct passwd *user = getpwnam(word);
    char *end;
    unsigned long long number = strtoull(word, &end, 10);

    *uid = user ? user->pw_uid : (uint32_t)number;
    return user || (char_is_digit(*word) && !*end && number == *uid);
}

static bool has_tenant_named(const Gpuarb__Status *status, const char *name)
{
    for (size_t i = 0; i < status->n_tenants; i++)
        if (strcmp(status->tenants[i]->name, name) == 0)
            return true;
    return false;
}

struct tenants_of_user {
    size_t count;
    char *last;
    struct reason list;
};

/* A tenant is in use while it is connected, which gives it a weight, or while it is paused. */
static struct tenants_of_user find_tenants(const Gpuarb__Status *status, uint32_t uid, bool in_use)
{
    struct tenants_of_user found = { 0 };

    for (size_t i = 0; i < status->n_tenants; i++) {
        const Gpuarb__TenantStatus *tenant = status->tenants[i];

        if (!tenant->owner_case || tenant->uid != uid ||
            (in_use && !tenant->weight && !tenant->paused))
            continue;
        reason_set(&found.list, "%s%s%s", found.list.text, found.count ? ", " : "", tenant->name);
        found.last = tenant->name;
        found.count++;
    }
    return found;
}

int tenant_resolve(const char *socket, char **word, struct arena *arena, struct reason *why)
{
    const Gpuarb__Status *status;
    struct tenants_of_user found;
    uint32_t uid;
    int r;

    if (!**word || strchr(*word, ':') || !find_uid(*word, &uid))
        return 0;
    r = query_status(socket, arena, &status, why);
    if (r < 0 || has_tenant_named(status, *word))
        return r;

    /* The status also lists tenants that have left, such as the user's finished Slurm jobs. */
    found = find_tenants(status, uid, true);
    if (found.count == 0)
        found = find_tenants(status, uid, false);
    if (found.count > 1)
        return fail(why, -ENOTUNIQ, "user %s has %zu tenants, so give one of them: %s",
                    text_quote(*word).text, found.count, found.list.text);
    if (found.count == 1)
        *word = found.last;
    return 0;
}
