#include "daemon/config/rule.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "daemon/config/cgroup_pattern.h"

const char *const quota_names[] = {
    "connections", "workers",    "queues",        "jobs",          "objects",
    "descriptors", "job_memory", "device_memory", "pinned_memory", NULL,
};

bool rules_trust_uid(uid_t uid)
{
    return uid == 0 || uid == geteuid();
}

/* What matching has found out about the client's cgroups. */
struct findings {
    struct cgroup_captures captures;
    char unit[UNIT_NAME_BYTES];
    bool knows_workload;
    struct engine_workload workload;
};

static bool name_fits(const char *pattern, const char *name)
{
    return !pattern || (*name && fnmatch(pattern, name, FNM_NOESCAPE) == 0);
}

static bool is_workload_of(const struct rule *rule, const struct peer_identity *identity,
                           struct findings *found)
{
    if (!found->knows_workload)
        found->workload = workload_of(identity->cgroups, identity->peer.uid);
    found->knows_workload = true;
    return found->workload.engine == rule->engine &&
           name_fits(rule->qos, found->workload.job.qos) &&
           name_fits(rule->partition, found->workload.job.partition);
}

static bool is_in_cgroup(const char *cgroups, const char *pattern, struct cgroup_captures *captures)
{
    for (const char *path = cgroups; *path; path = strchr(path, '\n') + 1)
        if (cgroup_pattern_match(pattern, path, captures))
            return true;
    return false;
}

/*
 * Returns 1 if the rule matches the client, 0 if not, or an error. Groups and cgroups cost system
 * calls to read, so they are read only if the cheaper conditions match.
 */
static int matches(const struct rule *rule, struct peer_identity *identity, struct findings *found,
                   struct reason *why)
{
    int r = rule->uid == ANY_ID || rule->uid == identity->peer.uid;

    if (r > 0 && rule->gid != ANY_ID)
        r = identity_in_group(identity, rule->gid, why);
    if (r <= 0 || !rule_reads_cgroups(rule))
        return r;
    r = identity_read_cgroups(identity, why);
    if (r < 0)
        return r;
    if (rule->engine != ENGINE_NONE && !is_workload_of(rule, identity, found))
        return 0;
    return (!rule->unit || workload_in_unit(identity->cgroups, rule->unit, found->unit)) &&
           (!rule->cgroup || is_in_cgroup(identity->cgroups, rule->cgroup, &found->captures));
}

static int find_rule(const struct rules *rules, struct peer_identity *identity, bool by_cgroup_only,
                     struct rule_match *match, struct findings *found, struct reason *why)
{
    *match = (struct rule_match){ .rule = &rules->otherwise, .workload.engine = ENGINE_NONE };
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->list[i];
        int r =
            by_cgroup_only && !rule_reads_cgroups(rule) ? 0 : matches(rule, identity, found, why);

        if (r < 0)
            return fail_in(why, r == -ENOMEM ? r : -EPERM, "%s cannot be evaluated", rule->label);
        if (r > 0) {
            match->rule = rule;
            break;
        }
    }
    return 0;
}

/* A name that is too long is refused, because truncating it could merge two tenants. */
PRINTF_LIKE(3, 4)
static int set_tenant(struct rule_match *match, struct reason *why, const char *format, ...)
{
    char name[2 * UNIT_NAME_BYTES];
    va_list args;

    va_start(args, format);
    vsnprintf(name, sizeof(name), format, args);
    va_end(args);
    if (strlen(name) > NAME_MAX_BYTES || !text_is_plain(name))
        return fail(why, -EPERM,
                    "%s would name your tenant %s, which is not %d bytes or fewer of "
                    "plain text",
                    match->rule->label, text_quote(name).text, NAME_MAX_BYTES);
    memcpy(match->tenant, name, strlen(name) + 1);
    return 0;
}

static int name_after_workload(struct rule_match *match, const char *prefix,
                               const struct engine_workload *workload, struct reason *why)
{
    match->workload = *workload;
    if (workload->engine == ENGINE_SLURM)
        return set_tenant(match, why, "%s:%s:%u", prefix, workload->id, workload->job.uid);
    return set_tenant(match, why, "%s:%s", prefix, workload->id);
}

/*
 * A tenant's name holds the uid, because looking up a user's name can block. Generated names
 * contain a colon and a rule's "tenant" cannot, so the two never collide.
 */
static int name_tenant(struct rule_match *match, uid_t uid, const struct findings *found,
                       struct reason *why)
{
    const struct rule *rule = match->rule;

    if (rule->tenant)
        return set_tenant(match, why, "%s", rule->tenant);
    if (rule->engine != ENGINE_NONE)
        return name_after_workload(match, rule->name, &found->workload, why);
    if (rule->cgroup && strchr(rule->cgroup, '*'))
        return set_tenant(match, why, "%s:%s", rule->name, found->captures.text);
    if (rule->unit)
        return set_tenant(match, why, "%s:%s", rule->name, found->unit);
    return set_tenant(match, why, "%s:%u", rule_names_tenants(rule) ? rule->name : "uid", uid);
}

bool rule_has_one_tenant(const struct rule *rule)
{
    if (rule->tenant)
        return true;
    if (rule->engine != ENGINE_NONE || (rule->cgroup && strchr(rule->cgroup, '*')))
        return false;
    return rule->unit ? !strpbrk(rule->unit, "*?[") : rule->uid != ANY_ID;
}

/* Names the tenant that the client's user has outside any job, where no rule about cgroups applies.
 */
static int name_user(const struct rules *rules, struct peer_identity *identity,
                     struct rule_match *match, struct reason *why)
{
    struct rule_match outside = { .rule = &rules->otherwise };
    struct findings unused = { 0 };
    int r = 0;

    if (!match->rule->shares_users_weight)
        return 0;
    for (size_t i = 0; r == 0 && i < rules->count; i++) {
        r = rule_reads_cgroups(&rules->list[i]) ? 0
                                                : matches(&rules->list[i], identity, &unused, why);
        if (r > 0)
            outside.rule = &rules->list[i];
    }
    if (r >= 0)
        r = name_tenant(&outside, identity->peer.uid, &unused, why);
    memcpy(match->user, outside.tenant, sizeof(match->user));
    return r;
}

/*
 * Root in a container or in a service is not the machine's administrator. So a client in a
 * container, or under a rule about cgroups, administers only if its rule has "admin": true.
 */
static bool administers(const struct rule *rule, struct peer_identity *identity)
{
    if (rule->admin != ADMIN_BY_UID)
        return rule->admin == ADMIN_YES;
    return !rule_reads_cgroups(rule) && rules_trust_uid(identity->peer.uid) &&
           identity_in_our_container(identity);
}

int rules_match(const struct rules *rules, struct peer_identity *identity, struct rule_match *match,
                struct reason *why)
{
    struct findings found = { 0 };
    int r = find_rule(rules, identity, false, match, &found, why);

    if (r == 0)
        r = name_user(rules, identity, match, why);
    if (r < 0)
        return r;
    match->administers = administers(match->rule, identity);
    match->service_class = match->rule->default_class;
    return name_tenant(match, identity->peer.uid, &found, why);
}

int rules_match_in_class(const struct rules *rules, struct peer_identity *identity,
                         const char *class_name, struct rule_match *match, struct reason *why)
{
    struct findings found = { 0 };
    int r = find_rule(rules, identity, true, match, &found, why);

    if (r == 0)
        r = identity_read_cgroups(identity, why);
    if (r == 0)
        r = name_user(rules, identity, match, why);
    if (r < 0)
        return r;
    match->service_class = classes_find(&rules->classes, class_name, why);
    if (match->rule != &rules->otherwise)
        return name_tenant(match, identity->peer.uid, &found, why);
    found.workload = workload_of(identity->cgroups, identity->peer.uid);
    if (found.workload.engine != ENGINE_NONE)
        return name_after_workload(match, engine_nouns[found.workload.engine], &found.workload,
                                   why);
    /* Apptainer, for one, may give a container no cgroup. */
    if (!identity_in_our_container(identity) && identity_root_mount(identity))
        return set_tenant(match, why, "container:mount-%lu", identity_root_mount(identity));
    return set_tenant(match, why, "class:%s:%u", class_name, identity->peer.uid);
}

static bool is_before_colon(const char *word, const char *tenant)
{
    return strncmp(tenant, word, strlen(word)) == 0 && tenant[strlen(word)] == ':';
}

static bool would_create(const struct rule *rule, const char *tenant)
{
    if (rule->tenant)
        return strcmp(rule->tenant, tenant) == 0;
    if (rule_names_tenants(rule))
        return is_before_colon(rule->name, tenant);
    return is_before_colon("uid", tenant) &&
           (rule->uid == ANY_ID || rule->uid == strtoul(tenant + strlen("uid:"), NULL, 10));
}

const struct rule *rules_of_tenant(const struct rules *rules, const char *tenant)
{
    for (size_t i = 0; i < rules->count; i++)
        if (would_create(&rules->list[i], tenant))
            return &rules->list[i];
    return &rules->otherwise;
}

/* A number at the end of a name can also be a container's id, or the text that a star matched. */
static bool is_named_by_uid(const struct rule *rule, const char *tenant)
{
    bool has_three_parts = strchr(tenant, ':') != strrchr(tenant, ':');

    if (!rule_names_tenants(rule))
        return is_before_colon("uid", tenant) ||
               (has_three_parts && (is_before_colon("class", tenant) ||
                                    is_before_colon(engine_nouns[ENGINE_SLURM], tenant)));
    if (rule->engine != ENGINE_NONE)
        return rule->engine == ENGINE_SLURM && has_three_parts;
    return !rule->unit && !(rule->cgroup && strchr(rule->cgroup, '*'));
}

bool rules_user_of_tenant(const struct rules *rules, const char *tenant, uint32_t *uid)
{
    const char *colon = strrchr(tenant, ':');
    char *end;

    if (!colon || !char_is_digit(colon[1]))
        return false;
    *uid = (uint32_t)strtoul(colon + 1, &end, 10);
    return !*end && is_named_by_uid(rules_of_tenant(rules, tenant), tenant);
}
