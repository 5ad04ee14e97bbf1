#include "daemon/state/adjustment_json.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static const char *const kinds[] = { "run", "queue", "tenant", NULL };
static const char *const pause_orders[] = { "unset", "paused", "resumed", NULL };

/* The values are strings, because a JSON reader cannot hold the longest durations as numbers. */
static void put_terms(struct json_writer *json, const char *key, const struct contract *contract,
                      term_bits terms)
{
    char text[5 * CU_MAX];

    json_begin_object(json, key);
    for_each_term (term) {
        if (!(terms & TERM_BIT(term->id)))
            continue;
        if (term->kind != TERM_MASK)
            snprintf(text, sizeof(text), "%" PRId64, term_get(term, contract));
        else if (contract->has_mask)
            cu_set_format(&contract->mask, text, sizeof(text));
        else
            text[0] = '\0';
        json_put_string(json, term->key, text);
    }
    json_end_object(json);
}

void adjustment_put_json(const struct adjustment *adjustment, struct json_writer *json)
{
    const struct subject *subject = &adjustment->subject;

    json_begin_object(json, NULL);
    json_put_string(json, "kind", kinds[subject->kind]);
    json_put_string(json, "name", subject->name);
    json_put_string(json, "tenant", subject->tenant);
    json_put_count(json, "uid", subject->uid);
    json_put_integer(json, "pid", subject->pid);
    json_put_count(json, "process_started", subject->process_started);
    json_put_string(json, "device", subject->device);
    json_put_string(json, "pause", pause_orders[adjustment->pause]);
    put_terms(json, "terms", &adjustment->contract, adjustment->given & ~adjustment->by_admin);
    put_terms(json, "terms_by_admin", &adjustment->contract, adjustment->by_admin);
    json_end_object(json);
}

static int read_term(const struct contract_term *term, const char *text, struct contract *contract,
                     struct reason *why)
{
    int64_t value;
    char *end;

    if (term->kind == TERM_MASK) {
        contract->has_mask = *text;
        return *text ? cu_set_parse(&contract->mask, text, why) : 0;
    }
    value = strtoll(text, &end, 10);
    if (end == text || *end)
        return fail(why, -EINVAL, "\"%s\" is not a number", term->key);
    term_set(term, contract, value);
    return term_check(term, value, why);
}

static int read_terms(const cJSON *object, struct contract *contract, term_bits *terms,
                      struct reason *why)
{
    struct json_field fields[TERMS_TOTAL];
    const char *texts[TERMS_TOTAL] = { 0 };
    int r;

    for_each_term (term)
        fields[term->id] = (struct json_field){ term->key, JSON_STRING, .value = &texts[term->id] };
    r = json_read_object(object, fields, TERMS_TOTAL, why);
    for_each_term (term) {
        if (r == 0 && texts[term->id]) {
            r = read_term(term, texts[term->id], contract, why);
            *terms |= TERM_BIT(term->id);
        }
    }
    return r;
}

static bool copy_name(char name[NAME_MAX_BYTES + 1], const char *text)
{
    return text_is_plain(text) && snprintf(name, NAME_MAX_BYTES + 1, "%s", text) <= NAME_MAX_BYTES;
}

int adjustment_from_json(struct adjustment *adjustment, const cJSON *object, struct reason *why)
{
    struct subject *subject = &adjustment->subject;
    const char *name, *tenant, *device;
    const cJSON *terms, *by_admin;
    int64_t uid, pid, started;
    int kind, pause;
    const struct json_field fields[] = {
        { "kind", JSON_CHOICE, &kind, .required = true, .choices = kinds },
        { "name", JSON_STRING, &name, .required = true },
        { "tenant", JSON_STRING, &tenant, .required = true },
        { "uid", JSON_INTEGER, &uid, .max = UINT32_MAX, .required = true },
        { "pid", JSON_INTEGER, &pid, .max = INT32_MAX, .required = true },
        { "process_started", JSON_INTEGER, &started, .required = true },
        { "device", JSON_STRING, &device, .required = true },
        { "pause", JSON_CHOICE, &pause, .required = true, .choices = pause_orders },
        { "terms", JSON_OBJECT, &terms, .required = true },
        { "terms_by_admin", JSON_OBJECT, &by_admin, .required = true },
    };
    int r = json_read_object(object, fields, ARRAY_SIZE(fields), why);

    if (r == 0)
        r = read_terms(terms, &adjustment->contract, &adjustment->given, why);
    if (r == 0)
        r = read_terms(by_admin, &adjustment->contract, &adjustment->by_admin, why);
    if (r != 0)
        return r;
    if (!copy_name(subject->name, name) || !copy_name(subject->tenant, tenant) ||
        !copy_name(subject->device, device))
        return fail(why, -EINVAL, "a name is too long, or is not plain text");
    subject->kind = (enum subject_kind)kind;
    subject->uid = (uid_t)uid;
    subject->pid = (pid_t)pid;
    subject->process_started = (uint64_t)started;
    adjustment->given |= adjustment->by_admin;
    adjustment->pause = (enum pause_order)pause;
    return 0;
}
