/* A rule says which clients it matches, which tenant they belong to, and what they may do. */
#pragma once

#include "base/json.h"
#include "core/contract.h"
#include "daemon/config/class.h"
#include "daemon/config/identity.h"
#include "daemon/config/workload.h"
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
    QUOTA_JOB_MEMORY, /* this quota and the following ones are in bytes */
    QUOTA_DEVICE_MEMORY,
    QUOTA_PINNED_MEMORY,
    QUOTA_COUNT,
};

extern const char *const quota_names[]; /* ends with NULL */

struct rule {
    char label[96];                /* for messages: `rule "robots"`, `rules[2] (group "ml")` */
    char name[NAME_MAX_BYTES + 1]; /* the prefix of its tenants' names; empty if unused */

    /* A client must meet all these conditions. */
    uid_t uid;          /* or ANY_ID */
    gid_t gid;          /* or ANY_ID */
    const char *cgroup; /* a pattern, or NULL */
    const char *unit;   /* likewise */
    enum engine engine;
    const char *qos, *partition; /* patterns for a Slurm job, or NULL */

    const char *tenant; /* NULL: name_tenant() decides */
    enum {
        ADMIN_BY_UID,
        ADMIN_NO,
        ADMIN_YES,
    } admin;
    const struct service_class *default_class; /* or NULL */
    uint64_t other_classes;                    /* those that a client may pick; see class_bit() */
    bool has_max_priority, has_weight;         /* the rule gives its own, whatever the class */
    int64_t max_priority, max_timeout_ns;
    bool allows[TERMS_TOTAL]; /* for the terms that need a permission */
    const char *context;      /* the GPU context of clients that name none, or NULL */
    const cJSON *devices;     /* an array of strings; NULL: all */

    /* These belong to the tenant, so all the rules that name one tenant must agree on them. */
    int64_t weight;
    int64_t cap, min;         /* 0: none */
    bool has_own_priorities;  /* the tenant's priorities order only its own work */
    bool shares_users_weight; /* the tenants of one user's jobs have one weight between them */
    int64_t limits[QUOTA_COUNT];
};

/*
 * A client gets the first rule in the list that matches it, or the rule `otherwise` if none does.
 */
struct rules {
    struct rule *list;
    size_t count;
    struct rule otherwise;
    struct classes classes;
    uint32_t total_min; /* of the classes, and of the rules that have one tenant */
};

struct rule_match {
    const struct rule *rule;
    char tenant[NAME_MAX_BYTES + 1];
    char user[NAME_MAX_BYTES + 1]; /* the tenant whose weight that tenant shares; empty: none */
    bool administers;
    const struct service_class *service_class; /* unless the client picks another; or NULL */
    struct engine_workload
        workload; /* what the tenant stands for, if it is one job, pod or container */
};

/*
 * Finds the client's rule and names its tenant. This fails if a rule cannot be evaluated, because
 * skipping that rule could give the client a more generous one.
 */
int rules_match(const struct rules *rules, struct peer_identity *identity, struct rule_match *match,
                struct reason *why);

/*
 * Like rules_match(), for a client that came through the socket of a class. Whoever made the mount
 * chose that class, but the client chose its own uid, so only the rules about cgroups apply.
 */
int rules_match_in_class(const struct rules *rules, struct peer_identity *identity,
                         const char *class_name, struct rule_match *match, struct reason *why);

/* Returns the rule that would now create a tenant of this name, or else the default rule. */
const struct rule *rules_of_tenant(const struct rules *rules, const char *tenant);

/* Whether a tenant of this name belongs to one user. If so, gives the uid that ends the name. */
bool rules_user_of_tenant(const struct rules *rules, const char *tenant, uint32_t *uid);

static inline bool rule_reads_cgroups(const struct rule *rule)
{
    return rule->cgroup || rule->unit || rule->engine != ENGINE_NONE;
}

/* Whether the rule's tenants are named after the rule, rather than by "tenant" or as "uid:N". */
static inline bool rule_names_tenants(const struct rule *rule)
{
    return !rule->tenant && (rule_reads_cgroups(rule) || rule->gid != ANY_ID);
}

/* Whether all the clients that the rule matches are in the same tenant. */
bool rule_has_one_tenant(const struct rule *rule);

/*
 * True for root and for the daemon's own user. A process in a container can have either uid, so
 * grant nothing on this alone: require that the client also administers.
 */
bool rules_trust_uid(uid_t uid);

/* rule_reader.c reads "limits" and "rules". After an error, *culprit is the item at fault. */

/* Overwrites the limits that the object names. The object may be NULL. */
int rule_limits_read(const cJSON *object, int64_t limits[QUOTA_COUNT], const cJSON **culprit,
                     struct reason *why);

/*
 * Each rule starts as a copy of rules->otherwise, and keeps pointers into the array. The array may
 * be NULL.
 */
int rules_read(const cJSON *array, struct rules *rules, const cJSON **culprit, struct reason *why);
