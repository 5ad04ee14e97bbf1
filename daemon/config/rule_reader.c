#include "daemon/config/rule.h"

#include <fnmatch.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "core/contract_json.h"
#include "daemon/config/cgroup_pattern.h"

struct rule_draft {
    struct rule rule;
    const cJSON *object;
    const cJSON **culprit;
};

int rule_limits_read(const cJSON *object, int64_t limits[QUOTA_COUNT], const cJSON **culprit,
                     struct reason *why)
{
    struct json_field fields[QUOTA_COUNT];
    int r;

    for (int i = 0; i < QUOTA_COUNT; i++)
        fields[i] = (struct json_field){
            .key = quota_names[i],
            .type = i < QUOTA_JOB_MEMORY ? JSON_INTEGER : JSON_BYTES,
            .value = &limits[i],
        };
    r = object ? json_read_object_blaming(object, fields, QUOTA_COUNT, culprit, why) : 0;
    return r < 0 ? fail_in(why, r, "limits") : 0;
}

/*
 * Returns the rule's member with this key, or NULL. If an error follows, it is reported at that
 * member's line.
 */
static const cJSON *select_member(struct rule_draft *draft, const char *key)
{
    const cJSON *member = cJSON_GetObjectItemCaseSensitive(draft->object, key);

    *draft->culprit = member ? member : draft->object;
    return member;
}

static double look_up_id(const char *kind, const char *name)
{
    bool is_user = strcmp(kind, "user") == 0;
    const struct passwd *user = is_user ? getpwnam(name) : NULL;
    const struct group *group = is_user ? NULL : getgrnam(name);

    if (user)
        return user->pw_uid;
    return group ? (double)group->gr_gid : -1;
}

/* kind is "user" or "group". */
static int read_id(struct rule_draft *draft, const char *kind, uint32_t *id, struct reason *why)
{
    const cJSON *item = select_member(draft, kind);
    const char *text = cJSON_GetStringValue(item);
    double number = cJSON_IsNumber(item) ? item->valuedouble : -1;
    char *end = NULL;

    *id = ANY_ID;
    if (!item || (text && strcmp(text, "*") == 0))
        return 0;
    if (text)
        number = look_up_id(kind, text);
    if (text && number < 0)
        number = (double)strtoll(text, &end, 10);
    if (end && (*end || end == text))
        return fail(why, -ENOENT, "there is no %s %s", kind, text_quote(text).text);
    if (number < 0 || number >= ANY_ID || number != (uint32_t)number)
        return fail(why, -EINVAL, "\"%s\" must be a name or a %cid", kind, kind[0]);
    *id = (uint32_t)number;
    return 0;
}

/*
 * Returns the most specific of the members that say whom the rule matches, or NULL if it has none.
 */
static const cJSON *select_subject(struct rule_draft *draft)
{
    static const char *const keys[] = { "unit", "engine", "cgroup", "group", "user" };
    const cJSON *subject = NULL;

    for (size_t i = 0; !subject && i < ARRAY_SIZE(keys); i++)
        subject = select_member(draft, keys[i]);
    return subject;
}

/* Slurm's own options take lists of these names, so no name has a comma. */
static int check_slurm_name(struct rule_draft *draft, const char *key, struct reason *why)
{
    const char *text = cJSON_GetStringValue(select_member(draft, key));

    if (text && (!*text || strchr(text, ',')))
        return fail(why, -EINVAL,
                    "\"%s\" takes one name or shell pattern, not %s; write a rule for each name",
                    key, text_quote(text).text);
    return 0;
}

static int read_subject(struct rule_draft *draft, struct reason *why)
{
    struct rule *rule = &draft->rule;
    int r = read_id(draft, "user", &rule->uid, why);

    if (r == 0)
        r = read_id(draft, "group", &rule->gid, why);
    if (r == 0)
        r = check_slurm_name(draft, "qos", why);
    if (r == 0)
        r = check_slurm_name(draft, "partition", why);
    if (r < 0)
        return r;
    if (rule->engine != ENGINE_SLURM &&
        (select_member(draft, "qos") || select_member(draft, "partition")))
        return fail(why, -EINVAL, "\"qos\" and \"partition\" need \"engine\": \"slurm\"");
    if (!select_subject(draft))
        return fail(why, -EINVAL,
                    "it needs a \"user\", a \"group\", a \"unit\", an \"engine\" or a "
                    "\"cgroup\"; \"user\": \"*\" is everybody");
    if (rule->unit && fnmatch("*.service", rule->unit, 0) && fnmatch("*.scope", rule->unit, 0))
        return fail(why, -EINVAL,
                    "\"unit\" must end in .service or .scope; for a slice, use \"cgroup\"");
    select_member(draft, "cgroup");
    r = rule->cgroup ? cgroup_pattern_check(rule->cgroup, why) : 0;
    return r < 0 ? fail_in(why, r, "\"cgroup\"") : 0;
}

static bool is_valid_name(const char *text)
{
    return *text && strlen(text) <= NAME_MAX_BYTES && text_is_plain(text) && !strchr(text, ':');
}

static int check_name(struct rule_draft *draft, const char *key, struct reason *why)
{
    const char *text = cJSON_GetStringValue(select_member(draft, key));

    if (text && !is_valid_name(text))
        return fail(why, -EINVAL, "\"%s\" takes 1 to %d bytes of plain text with no colon", key,
                    NAME_MAX_BYTES);
    return 0;
}

/*
 * A rule with no "name" is labelled by its index in the list. Its tenants' names then start with
 * its group, or with a word such as "cgroup" or "job".
 */
static void name_rule(struct rule_draft *draft, const char *name, size_t place)
{
    struct rule *rule = &draft->rule;
    const cJSON *subject = select_subject(draft);
    const char *text = cJSON_GetStringValue(subject);

    if (name)
        snprintf(rule->label, sizeof(rule->label), "rule \"%s\"", name);
    else if (text)
        snprintf(rule->label, sizeof(rule->label), "rules[%u] (%.6s %s)", (uint16_t)place,
                 subject->string, text_quote(text).text);
    else
        snprintf(rule->label, sizeof(rule->label), "rules[%zu] (%s %.0f)", place, subject->string,
                 subject->valuedouble);

    if (name || !rule_names_tenants(rule))
        snprintf(rule->name, sizeof(rule->name), "%s", name ? name : "");
    else if (rule->engine != ENGINE_NONE)
        snprintf(rule->name, sizeof(rule->name), "%s", engine_nouns[rule->engine]);
    else if (rule_reads_cgroups(rule))
        snprintf(rule->name, sizeof(rule->name), "%s", rule->unit ? "unit" : "cgroup");
    else if (text && is_valid_name(text))
        snprintf(rule->name, sizeof(rule->name), "%s", text);
    else
        snprintf(rule->name, sizeof(rule->name), "group-%u", rule->gid);
}

static int check_devices(struct rule_draft *draft, struct reason *why)
{
    const cJSON *item;

    cJSON_ArrayForEach (item, draft->rule.devices) {
        *draft->culprit = item;
        if (!cJSON_IsString(item) || !*item->valuestring)
            return fail(why, -EINVAL, "devices: write each index or UUID as a string, like \"0\"");
    }
    return 0;
}

static int read_class_name(struct rule_draft *draft, const cJSON *item,
                           const struct classes *classes, const struct service_class **found,
                           struct reason *why)
{
    *draft->culprit = item;
    if (!cJSON_IsString(item))
        return fail(why, -EINVAL, "write the name of a class as a string");
    *found = classes_find(classes, item->valuestring, why);
    return *found ? 0 : -ENOENT;
}

static int read_classes(struct rule_draft *draft, const struct classes *classes, struct reason *why)
{
    const cJSON *usual = select_member(draft, "class"), *others = select_member(draft, "classes");
    const cJSON *item;

    cJSON_ArrayForEach (item, others) {
        const struct service_class *other;
        int r = read_class_name(draft, item, classes, &other, why);

        if (r != 0)
            return r;
        draft->rule.other_classes |= class_bit(classes, other);
    }
    return usual ? read_class_name(draft, usual, classes, &draft->rule.default_class, why) : 0;
}

static int read_percentage(struct rule_draft *draft, enum term_id id, int64_t *percent,
                           struct reason *why)
{
    const struct contract_term *term = &contract_terms[id];
    const cJSON *item = select_member(draft, term->key);
    struct contract contract = { 0 };
    int r = item ? term_read_as_option(term, item, &contract, why) : 0;

    *percent = term_get(term, &contract);
    return r < 0 ? fail_in(why, r, "\"%s\"", term->key) : 0;
}

static int read_shares(struct rule_draft *draft, struct reason *why)
{
    struct rule *rule = &draft->rule;
    int r = read_percentage(draft, TERM_CAP, &rule->cap, why);

    if (r == 0)
        r = read_percentage(draft, TERM_MIN, &rule->min, why);
    if (r < 0)
        return r;
    select_member(draft, "weight_scope");
    if (rule->shares_users_weight && (rule->tenant || !rule_reads_cgroups(rule)))
        return fail(why, -EINVAL,
                    "\"weight_scope\": \"user\" is for a rule that makes a tenant of each job, "
                    "pod, unit or cgroup");
    select_member(draft, "min");
    return contract_check(
        &(struct contract){ .cap = (uint32_t)rule->cap, .min = (uint32_t)rule->min }, why);
}

static const char *disagreement(const struct rule *a, const struct rule *b)
{
    if (a->weight != b->weight)
        return "another weight";
    if (a->cap != b->cap)
        return "another cap";
    if (a->min != b->min)
        return "another min";
    if (a->has_own_priorities != b->has_own_priorities)
        return "another priority_scope";
    return memcmp(a->limits, b->limits, sizeof(a->limits)) != 0 ? "other limits" : NULL;
}

static bool pattern_covers(const char *wide, const char *narrow)
{
    return !wide || (narrow && fnmatch(wide, narrow, FNM_NOESCAPE) == 0);
}

/*
 * Whether `wide` matches every client that `narrow` matches. The narrow cgroup pattern is matched
 * as if it were a path. That is sound, because only a star in the wide pattern can match a star in
 * it.
 */
static bool covers(const struct rule *wide, const struct rule *narrow)
{
    struct cgroup_captures unused;

    return (wide->uid == ANY_ID || wide->uid == narrow->uid) &&
           (wide->gid == ANY_ID || wide->gid == narrow->gid) &&
           (wide->engine == ENGINE_NONE || wide->engine == narrow->engine) &&
           pattern_covers(wide->unit, narrow->unit) && pattern_covers(wide->qos, narrow->qos) &&
           pattern_covers(wide->partition, narrow->partition) &&
           (!wide->cgroup ||
            cgroup_pattern_match(wide->cgroup, narrow->cgroup ? narrow->cgroup : "/", &unused));
}

/* A unit or a job has its own name, so several rules about those can share a prefix. */
static bool names_could_clash(const struct rule *a, const struct rule *b)
{
    if (!*a->name || strcmp(a->name, b->name) != 0)
        return false;
    return a->engine != b->engine || (a->engine == ENGINE_NONE && !(a->unit && b->unit));
}

/*
 * Refuses a rule that conflicts with an earlier one. A tenant has one set of quotas and one share,
 * so all the rules that name it must agree on those.
 */
static int check_against(const struct rule *rule, const struct rule *earlier, struct reason *why)
{
    const char *difference = disagreement(rule, earlier);

    if (covers(earlier, rule))
        return fail(why, -EINVAL, "an earlier rule, %s, takes all who would match it",
                    earlier->label);
    if (names_could_clash(rule, earlier))
        return fail(why, -EINVAL, "an earlier rule also goes by %s: give each its own \"name\"",
                    text_quote(rule->name).text);
    if (difference && rule->tenant && earlier->tenant && strcmp(rule->tenant, earlier->tenant) == 0)
        return fail(why, -EINVAL, "an earlier rule gives tenant %s %s",
                    text_quote(rule->tenant).text, difference);
    return 0;
}

static int check_whole(struct rule_draft *draft, const struct rules *earlier, struct reason *why)
{
    int r = 0;

    *draft->culprit = draft->object;
    if (strcmp(draft->rule.name, "uid") == 0)
        return fail(why, -EINVAL, "\"uid\" is how users' tenants are named: give another \"name\"");
    for (size_t i = 0; r == 0 && i < earlier->count; i++)
        r = check_against(&draft->rule, &earlier->list[i], why);
    return r;
}

/* These keys belong elsewhere, and the closest key that a rule does have would mislead. */
static int check_misplaced_keys(struct rule_draft *draft, struct reason *why)
{
    if (select_member(draft, "priority"))
        return fail(why, -EINVAL,
                    "a rule has no \"priority\": give the rule a \"class\" with that priority, "
                    "or let its clients ask for a priority with \"max_priority\"");
    if (select_member(draft, "memory") || select_member(draft, "device_memory"))
        return fail(why, -EINVAL,
                    "write a rule's memory limit as \"limits\": {\"device_memory\": SIZE}");
    return 0;
}

static int read_rule(struct rule_draft *draft, const struct rules *earlier, struct reason *why)
{
    enum {
        OWN_KEYS = 22,
    };
    static const char *const weight_scopes[] = { "tenant", "user", NULL };
    struct rule *rule = &draft->rule;
    const cJSON *later, *limits = NULL;
    const char *name = NULL;
    int engine = ENGINE_NONE, priority_scope = 0, weight_scope = 0;
    bool admin = false;
    struct json_field fields[OWN_KEYS + TERMS_TOTAL] = {
        { "name", JSON_STRING, .value = (void *)&name },
        { "user", JSON_ANY, .value = (void *)&later },
        { "group", JSON_ANY, .value = (void *)&later },
        { "cgroup", JSON_STRING, .value = (void *)&rule->cgroup },
        { "unit", JSON_STRING, .value = (void *)&rule->unit },
        { "engine", JSON_CHOICE, &engine, .choices = engine_names },
        { "qos", JSON_STRING, .value = (void *)&rule->qos },
        { "partition", JSON_STRING, .value = (void *)&rule->partition },
        { "class", JSON_ANY, .value = (void *)&later },
        { "classes", JSON_ARRAY, .value = (void *)&later },
        { "tenant", JSON_STRING, .value = (void *)&rule->tenant },
        { "context", JSON_STRING, .value = (void *)&rule->context },
        { "admin", JSON_BOOL, .value = &admin },
        { "max_priority", JSON_INTEGER, &rule->max_priority, .min = PRIORITY_MIN,
          .max = PRIORITY_MAX },
        { "max_timeout", JSON_DURATION, &rule->max_timeout_ns, .min = MSEC, .max = 86400 * SEC },
        { "devices", JSON_ARRAY, .value = (void *)&rule->devices },
        term_json_field(TERM_WEIGHT, &rule->weight),
        { "cap", JSON_ANY, .value = (void *)&later },
        { "min", JSON_ANY, .value = (void *)&later },
        { "priority_scope", JSON_CHOICE, &priority_scope, .choices = PRIORITY_SCOPES },
        { "weight_scope", JSON_CHOICE, &weight_scope, .choices = weight_scopes },
        { "limits", JSON_OBJECT, .value = (void *)&limits },
    };
    size_t count = OWN_KEYS;
    int r;

    for_each_term (term)
        if (term->permission)
            fields[count++] = (struct json_field){ term->permission, JSON_BOOL,
                                                   .value = &rule->allows[term->id] };
    r = check_misplaced_keys(draft, why);
    if (r == 0)
        r = json_read_object_blaming(draft->object, fields, count, draft->culprit, why);
    rule->engine = engine;
    rule->has_own_priorities = priority_scope;
    rule->shares_users_weight = weight_scope;
    if (r == 0)
        r = read_subject(draft, why);
    if (r == 0)
        r = read_classes(draft, &earlier->classes, why);
    if (r == 0)
        r = check_name(draft, "name", why);
    if (r == 0)
        r = check_name(draft, "tenant", why);
    if (r == 0)
        r = check_name(draft, "context", why);
    if (r == 0)
        r = check_devices(draft, why);
    if (r == 0)
        r = read_shares(draft, why);
    if (r == 0)
        r = rule_limits_read(limits, rule->limits, draft->culprit, why);
    if (r < 0)
        return r;
    if (select_member(draft, "admin"))
        rule->admin = admin ? ADMIN_YES : ADMIN_NO;
    rule->has_max_priority = select_member(draft, "max_priority");
    rule->has_weight = select_member(draft, "weight");
    name_rule(draft, name, earlier->count);
    return check_whole(draft, earlier, why);
}

static bool names_an_earlier_tenant(const struct rules *earlier, const struct rule *rule)
{
    for (size_t i = 0; rule->tenant && i < earlier->count; i++)
        if (earlier->list[i].tenant && strcmp(earlier->list[i].tenant, rule->tenant) == 0)
            return true;
    return false;
}

static int add_minimum(struct rules *rules, int64_t percent, struct reason *why)
{
    rules->total_min += (uint32_t)percent;
    if (rules->total_min <= 100)
        return 0;
    return fail(why, -ERANGE,
                "with its \"min\", the minimums of the classes and tenants add up to %u%%",
                rules->total_min);
}

static int add_minimums_of_classes(struct rules *rules, struct reason *why)
{
    for (size_t i = 0; i < rules->classes.count; i++) {
        const struct service_class *each = &rules->classes.list[i];
        int r = add_minimum(rules, each->contract.min, why);

        if (r < 0)
            return fail_in(why, r, "class \"%s\"", each->name);
    }
    return 0;
}

int rules_read(const cJSON *array, struct rules *rules, const cJSON **culprit, struct reason *why)
{
    size_t count = (size_t)cJSON_GetArraySize(array);
    const cJSON *item;

    *culprit = NULL;
    if (add_minimums_of_classes(rules, why) < 0)
        return -ERANGE;
    *culprit = array;
    if (count > RULES_MAX)
        return fail(why, -E2BIG, "rules: there are more than %d", RULES_MAX);
    rules->list = calloc(count + 1, sizeof(*rules->list));
    if (!rules->list)
        return fail_no_memory(why);
    cJSON_ArrayForEach (item, array) {
        struct rule_draft draft = { rules->otherwise, item, culprit };
        int r = read_rule(&draft, rules, why);

        if (r == 0 && draft.rule.min && rule_has_one_tenant(&draft.rule) &&
            !names_an_earlier_tenant(rules, &draft.rule))
            r = add_minimum(rules, draft.rule.min, why);
        if (r < 0)
            return fail_in(why, r, "rules[%zu]", rules->count);
        rules->list[rules->count++] = draft.rule;
    }
    return 0;
}
