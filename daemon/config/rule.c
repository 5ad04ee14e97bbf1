#include "daemon/config/rule.h"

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

/*
 * Returns 1 if the rule matches the client, 0 if not, or an error. Groups and cgroups cost system
 * calls to read, so they are read only if the cheaper conditions match.
 */
static int matches(const struct rule *rule, struct peer_identity *identity,
                   struct cgroup_captures *captures, struct reason *why)
{
    int r = rule->uid == ANY_ID || rule->uid == identity->peer.uid;

    if (r > 0 && rule->gid != ANY_ID)
        r = identity_in_group(identity, rule->gid, why);
    if (r <= 0 || !rule->cgroup)
        return r;
    r = identity_read_cgroups(identity, why);
    if (r < 0)
        return r;
    for (const char *path = identity->cgroups; *path; path = strchr(path, '\n') + 1)
        if (cgroup_pattern_match(rule->cgroup, path, captures))
            return 1;
    return 0;
}

/*
 * A tenant's name holds the uid, because looking up a user's name can block. A name that is too
 * long is refused, because truncating it could merge two tenants. Generated names contain a colon
 * and a rule's "tenant" cannot, so the two never collide.
 */
static int name_tenant(struct rule_match *match, uid_t uid, const struct cgroup_captures *captures,
                       struct reason *why)
{
    const struct rule *rule = match->rule;
    char name[sizeof(rule->name) + sizeof(captures->text)];

    if (rule->tenant)
        snprintf(name, sizeof(name), "%s", rule->tenant);
    else if (rule->cgroup && strchr(rule->cgroup, '*'))
        snprintf(name, sizeof(name), "%s:%s", rule->name, captures->text);
    else
        snprintf(name, sizeof(name), "%s:%u", rule_names_tenants(rule) ? rule->name : "uid", uid);
    if (strlen(name) > NAME_MAX_BYTES || !text_is_plain(name))
        return fail(why, -EPERM,
                    "%s would name your tenant %s, which is not %d bytes or fewer of "
                    "plain text",
                    rule->label, text_quote(name).text, NAME_MAX_BYTES);
    memcpy(match->tenant, name, strlen(name) + 1);
    return 0;
}

/*
 * Root in a container is not the machine's administrator. So a client in a container, or under a
 * rule with a cgroup, administers only if its rule has "admin": true.
 */
static bool administers(const struct rule *rule, struct peer_identity *identity)
{
    if (rule->admin != ADMIN_BY_UID)
        return rule->admin == ADMIN_YES;
    return !rule->cgroup && rules_trust_uid(identity->peer.uid) &&
           identity_in_our_container(identity);
}

int rules_match(const struct rules *rules, struct peer_identity *identity, struct rule_match *match,
                struct reason *why)
{
    struct cgroup_captures captures = { "" };

    match->rule = &rules->otherwise;
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->list[i];
        int r = matches(rule, identity, &captures, why);

        if (r < 0)
            return fail_in(why, r == -ENOMEM ? r : -EPERM, "%s cannot be evaluated", rule->label);
        if (r > 0) {
            match->rule = rule;
            break;
        }
    }
    match->administers = administers(match->rule, identity);
    return name_tenant(match, identity->peer.uid, &captures, why);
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
