/* A rule of the configuration: whom it is for, which tenant they are, and what they may do. */
#pragma once

#include "core/contract.h"
#include "daemon/config/identity.h"
#include "proto/limits.h"

#define ANY_ID UINT32_MAX

enum {
    RULES_MAX = 4096,
};

enum quota {
    QUOTA_CONNECTIONS,
    QUOTA_WORKERS,
    QUOTA_QUEUES,
    QUOTA_JOBS,
    QUOTA_OBJECTS,
    QUOTA_DESCRIPTORS,
    QUOTA_JOB_MEMORY, /* this and those after it are in bytes */
    QUOTA_DEVICE_MEMORY,
    QUOTA_PINNED_MEMORY,
    QUOTA_COUNT,
};

extern const char *const quota_names[]; /* ends with NULL */

struct rule {
    char label[96];                /* for messages: `rule "robots"`, `rules[2] (group "ml")` */
    char name[NAME_MAX_BYTES + 1]; /* starts its tenants' names; may be empty where none need it */

    /* A client must match them all. */
    uid_t uid;          /* or ANY_ID */
    gid_t gid;          /* or ANY_ID */
    const char *cgroup; /* a pattern, or NULL */

    const char *tenant; /* NULL: each user is one, or each cgroup if the pattern has stars */
    enum {
        ADMIN_BY_UID,
        ADMIN_NO,
        ADMIN_YES,
    } admin;
    int64_t max_priority, max_timeout_ns;
    bool allows[TERMS_TOTAL];    /* for the terms that need a permission */
    const struct cJSON *devices; /* an array of strings; NULL: all */

    /* The tenant's, so all its rules agree on them. */
    int64_t weight;
    int64_t cap; /* 0: none */
    int64_t limits[QUOTA_COUNT];
};

/* The first that matches a client is its rule. */
struct rules {
    struct rule *list;
    size_t count;
    struct rule otherwise;
};

struct rule_match {
    const struct rule *rule;
    char tenant[NAME_MAX_BYTES + 1];
    bool administers;
};

/* Fails if a rule cannot be evaluated: to pass over it could only give the client more. */
int rules_match(const struct rules *rules, struct peer_identity *identity, struct rule_match *match,
                struct reason *why);

/* The rule that would make a tenant of that name now, or else the default. */
const struct rule *rules_of_tenant(const struct rules *rules, const char *tenant);

/* Whether its tenants are named after it, rather than by its "tenant" or as "uid:N". */
static inline bool rule_names_tenants(const struct rule *rule)
{
    return !rule->tenant && (rule->cgroup || rule->gid != ANY_ID);
}

/* Root and the daemon's own user, who can do whatever the daemon can. */
bool rules_trust_uid(uid_t uid);
