#include "daemon/config/class.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "proto/contract_text.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum {
    SLOTS_MAX = 1024,
};

/* The name is also that of a folder, of a CDI device and of a Kubernetes resource. */
static bool is_valid_name(const char *name)
{
    size_t length = strlen(name);

    return length > 0 && length <= NAME_MAX_BYTES && strspn(name, ALPHANUMERIC "-_.") == length &&
           strchr(ALPHANUMERIC, name[0]) && strchr(ALPHANUMERIC, name[length - 1]);
}

int term_read_as_option(const struct contract_term *term, const cJSON *item,
                        struct contract *contract, struct reason *why)
{
    const char *text = cJSON_GetStringValue(item);
    char number[32];
    int r;

    if (cJSON_IsBool(item))
        text = cJSON_IsTrue(item) ? "true" : "false";
    if (cJSON_IsNumber(item)) {
        snprintf(number, sizeof(number), "%.16g", item->valuedouble);
        text = number;
    }
    if (!text)
        return fail(why, -EINVAL, "give a string, a number, true or false");
    r = term_parse(term, text, contract, why);
    return r < 0 ? r : term_check(term, term_get(term, contract), why);
}

static int read_term(const cJSON *item, const struct contract_term *term,
                     struct service_class *read, struct reason *why)
{
    if (term_confines(term) || term->id == TERM_EXCLUSIVE)
        return fail(why, -ENOTSUP,
                    "a class cannot have CUs, because gpuarbd cannot confine a program's own "
                    "context; use \"cap\"");
    read->given |= TERM_BIT(term->id);
    return term_read_as_option(term, item, &read->contract, why);
}

static int read_class(const cJSON *object, struct service_class *read, const cJSON **culprit,
                      struct reason *why)
{
    struct json_field fields[1 + TERMS_TOTAL] = {
        { "slots", JSON_INTEGER, &read->slots, .max = SLOTS_MAX },
    };
    const cJSON *items[TERMS_TOTAL] = { NULL };
    struct term_word keys[TERMS_TOTAL];
    size_t count = 1;
    int r;

    for_each_term (term) {
        keys[term->id] = term_word(term);
        if (term->option.name)
            fields[count++] = (struct json_field){ keys[term->id].text, JSON_ANY,
                                                   .value = (void *)&items[term->id] };
    }
    r = json_read_object_blaming(object, fields, count, culprit, why);
    if (r < 0)
        return r;
    for_each_term (term) {
        *culprit = items[term->id];
        r = *culprit ? read_term(*culprit, term, read, why) : 0;
        if (r < 0)
            return fail_in(why, r, "\"%s\"", keys[term->id].text);
    }
    *culprit = object;
    return contract_check(&read->contract, why);
}

static int add_class(const cJSON *item, struct classes *classes, const cJSON **culprit,
                     struct reason *why)
{
    struct service_class *added = &classes->list[classes->count];

    *culprit = item;
    if (classes->count == CLASSES_MAX)
        return fail(why, -E2BIG, "there are more than %d classes", CLASSES_MAX);
    if (!is_valid_name(item->string))
        return fail(why, -EINVAL,
                    "a name has up to %d letters and digits, and may have - _ or . between them",
                    NAME_MAX_BYTES);
    if (classes_find(classes, item->string, why))
        return fail(why, -EINVAL, "it is given twice");
    snprintf(added->name, sizeof(added->name), "%s", item->string);
    classes->count++;
    return read_class(item, added, culprit, why);
}

int classes_read(const cJSON *object, struct classes *classes, const cJSON **culprit,
                 struct reason *why)
{
    const cJSON *item;

    if (!object)
        return 0;
    classes->list = calloc(CLASSES_MAX, sizeof(*classes->list));
    if (!classes->list)
        return fail_no_memory(why);
    cJSON_ArrayForEach (item, object) {
        int r = strcmp(item->string, "comment") == 0 ? 0 : add_class(item, classes, culprit, why);

        if (r < 0)
            return fail_in(why, r, "class %s", text_quote(item->string).text);
    }
    return 0;
}

const struct service_class *classes_find(const struct classes *classes, const char *name,
                                         struct reason *why)
{
    struct guess guess = { .word = name };

    for (size_t i = 0; i < classes->count; i++)
        if (strcmp(classes->list[i].name, name) == 0)
            return &classes->list[i];
    for (size_t i = 0; i < classes->count; i++)
        guess_consider(&guess, classes->list[i].name);
    if (guess.best)
        reason_set(why, "there is no class %s: did you mean \"%s\"?", text_quote(name).text,
                   guess.best);
    else
        reason_set(why, "there is no class %s", text_quote(name).text);
    return NULL;
}
