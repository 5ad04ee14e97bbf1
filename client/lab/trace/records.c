/* Reads the records that declare things: the header, devices, tenants, runs and queues. */
#include "client/lab/trace/records.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "core/contract_json.h"

int trace_keep_text(struct trace *trace, const char **text, struct reason *why)
{
    char *plain = NULL;

    if (!*text)
        return 0;
    if (!text_is_plain(*text)) {
        plain = strdup(*text);
        if (!plain)
            return fail_no_memory(why);
        *text = text_make_plain(plain);
    }
    *text = trace_keep(trace, *text, strlen(*text) + 1);
    free(plain);
    return *text ? 0 : fail_no_memory(why);
}

int trace_read_mask(struct trace *trace, const char *text, const struct cu_set **set,
                    struct reason *why)
{
    struct cu_set parsed;
    int r;

    if (!text)
        return 0;
    r = cu_set_parse(&parsed, text, why);
    if (r < 0)
        return fail_in(why, r, "\"cu_mask\"");
    *set = trace_keep(trace, &parsed, sizeof(parsed));
    return *set ? 0 : fail_no_memory(why);
}

/*
 * Reads an object, and copies its strings into the trace. fields[0] is the type, which is not kept.
 */
static int read_and_keep(struct trace *trace, const cJSON *record, const struct json_field *fields,
                         size_t count, struct reason *why)
{
    int r = json_read_object(record, fields, count, why);

    for (size_t i = 1; r == 0 && i < count; i++)
        if (fields[i].type == JSON_STRING)
            r = trace_keep_text(trace, (const char **)fields[i].value, why);
    return r;
}

/*
 * The version is checked first, so that a newer file's new keys are not reported as misspellings.
 */
int trace_read_header(struct trace *trace, const cJSON *record, struct reason *why)
{
    static const char *const formats[] = { "gpuarb-trace", NULL };
    const cJSON *claimed = cJSON_GetObjectItemCaseSensitive(record, "version");
    const char *type;
    int64_t version;
    int format;
    const struct json_field fields[] = {
        { "type", JSON_STRING, .value = &type },
        { "format", JSON_CHOICE, &format, .required = true, .choices = formats },
        { "version", JSON_INTEGER, &version, .min = 1, .max = TRACE_VERSION, .required = true },
        { "title", JSON_STRING, .value = &trace->header.title },
        { "policy", JSON_STRING, .value = &trace->header.policy },
        { "origin", JSON_STRING, .value = &trace->header.origin },
        { "preemption", JSON_BOOL, .value = &trace->header.preemption },
    };

    if (cJSON_IsNumber(claimed) && claimed->valuedouble > TRACE_VERSION)
        return fail(why, -ENOTSUP, "the trace is version %g, and this gpuarb reads up to %d",
                    claimed->valuedouble, TRACE_VERSION);
    return read_and_keep(trace, record, fields, ARRAY_SIZE(fields), why);
}

int trace_read_device(struct trace *trace, const cJSON *record, struct reason *why)
{
    struct trace_device device = { 0 };
    const char *type;
    int64_t index = 0, cus = 0;
    const struct json_field fields[] = {
        { "type", JSON_STRING, .value = &type },
        { "index", JSON_INTEGER, &index, .max = UINT32_MAX },
        { "cus", JSON_INTEGER, &cus, .min = 1, .max = CU_MAX },
        { "name", JSON_STRING, .value = &device.name },
        { "uuid", JSON_STRING, .value = &device.uuid },
        { "backend", JSON_STRING, .value = &device.backend },
    };
    int r = read_and_keep(trace, record, fields, ARRAY_SIZE(fields), why);

    device.index = (uint32_t)index;
    device.cus = (uint32_t)cus;
    return r < 0 ? r : trace_add_device(trace, &device, why);
}

static int copy_name(char *to, const char *key, const char *text, struct reason *why)
{
    size_t length = strlen(text);

    if (length == 0 || length > NAME_MAX_BYTES)
        return fail(why, -EINVAL, "\"%s\" takes 1 to %d bytes, not %zu", key, NAME_MAX_BYTES,
                    length);
    if (!text_is_plain(text))
        return fail(why, -EINVAL, "\"%s\" holds a control character", key);
    memcpy(to, text, length + 1);
    return 0;
}

static int choose_device(struct trace_queue *queue, const cJSON *device, struct reason *why)
{
    int64_t index = 0;
    const struct json_field as_index = { "device", JSON_INTEGER, .value = &index };
    int r;

    if (cJSON_IsString(device))
        return copy_name(queue->device, "device", device->valuestring, why);
    r = json_read_value(device, &as_index, why);
    snprintf(queue->device, sizeof(queue->device), "%" PRId64, index);
    return r;
}

int trace_read_tenant(struct trace *trace, const cJSON *record, struct reason *why)
{
    const char *type, *name = "", *user = NULL;
    int64_t weight = 0, cap = 0, min = 0, priority = 0, user_weight = 0;
    int scope = 0;
    const struct json_field fields[] = {
        { "type", JSON_STRING, .value = &type },
        { "name", JSON_STRING, &name, .required = true },
        term_json_field(TERM_WEIGHT, &weight),
        term_json_field(TERM_CAP, &cap),
        term_json_field(TERM_MIN, &min),
        { "priority_scope", JSON_CHOICE, &scope, .choices = PRIORITY_SCOPES },
        term_json_field(TERM_PRIORITY, &priority),
        { "user", JSON_STRING, .value = &user },
        { "user_weight", JSON_INTEGER, &user_weight, .min = 1, .max = WEIGHT_MAX },
    };
    int r = json_read_object(record, fields, ARRAY_SIZE(fields), why);
    struct trace_tenant tenant = {
        .weight = (uint32_t)weight,
        .cap = (uint32_t)cap,
        .min = (uint32_t)min,
        .has_own_priorities = scope,
        .priority = (int32_t)priority,
        .user_weight = (uint32_t)user_weight,
    };

    if (r == 0)
        r = contract_check(&(struct contract){ .cap = tenant.cap, .min = tenant.min }, why);
    if (r == 0 && priority && !scope)
        r = fail(why, -EINVAL, "a tenant's \"priority\" needs \"priority_scope\": \"tenant\"");
    if (r == 0 && user_weight && !user)
        r = fail(why, -EINVAL, "\"user_weight\" needs a \"user\"");
    if (r == 0 && user)
        r = copy_name(tenant.user, "user", user, why);
    if (r == 0)
        r = copy_name(tenant.name, "name", name, why);
    return r < 0 ? r : trace_add_tenant(trace, &tenant, why);
}

int trace_read_run(struct trace *trace, const cJSON *record, struct reason *why)
{
    union term_json terms[TERMS_TOTAL] = { 0 };
    const char *type, *name = "";
    struct json_field all[TERMS_TOTAL], fields[2 + TERMS_TOTAL] = {
        { "type", JSON_STRING, .value = &type },
        { "name", JSON_STRING, &name, .required = true },
    };
    char plain[NAME_MAX_BYTES + 1];
    struct contract contract = { 0 };
    struct trace_run *run;
    size_t count = 2;
    int r;

    contract_json_fields(all, terms);
    for_each_term (term)
        if (term->shared || term->id == TERM_PERIOD || term->id == TERM_DEADLINE)
            fields[count++] = all[term->id];
    r = json_read_object(record, fields, count, why);
    if (r == 0)
        r = copy_name(plain, "name", name, why);
    if (r == 0)
        r = contract_from_json(&contract, terms, why);
    if (r == 0 && !contract.budget_ns && (contract.period_ns || contract.deadline_ns))
        r = fail(why, -EINVAL, "a run has a period or a deadline only with a budget");
    return r != 0 ? r : trace_add_run(trace, plain, &contract, &run, why);
}

static int find_run(const struct trace *trace, const char *name, struct trace_run **run,
                    struct reason *why)
{
    *run = trace_find_run(trace, name);
    if (!*run)
        return fail(why, -ENOENT, "no run %s is declared above this queue", text_quote(name).text);
    return 0;
}

static int join_runs(struct trace *trace, struct trace_queue *queue, const char *run_name,
                     const char *class_run_name, struct reason *why)
{
    struct trace_run *run = NULL;
    int r = run_name ? find_run(trace, run_name, &run, why) : 0;

    if (r == 0 && class_run_name)
        r = find_run(trace, class_run_name, &queue->class_run, why);
    if (r < 0 || !run)
        return r;
    if (run == queue->class_run)
        return fail(why, -EINVAL, "\"run\" and \"class_run\" must name different runs");
    trace_join_run(queue, run);
    return 0;
}

int trace_read_queue(struct trace *trace, const cJSON *record, struct reason *why)
{
    enum {
        OWN_KEYS = 10,
    };
    struct trace_queue queue = { 0 };
    union term_json terms[TERMS_TOTAL] = { 0 };
    const char *type, *name = "", *tenant = NULL, *run = NULL, *class_name = NULL,
                      *class_run = NULL;
    const cJSON *device = NULL;
    int64_t pid = 0, class_min = 0;
    struct json_field fields[OWN_KEYS + TERMS_TOTAL] = {
        { "type", JSON_STRING, .value = &type },
        { "name", JSON_STRING, &name, .required = true },
        { "device", JSON_ANY, .value = &device },
        { "tenant", JSON_STRING, .value = &tenant },
        { "run", JSON_STRING, .value = &run },
        { "class", JSON_STRING, .value = &class_name },
        { "class_min", JSON_INTEGER, &class_min, .min = 1, .max = 100 },
        { "class_run", JSON_STRING, .value = &class_run },
        { "client", JSON_STRING, .value = &queue.client },
        { "pid", JSON_INTEGER, &pid, .max = UINT32_MAX },
    };
    int r;

    contract_json_fields(fields + OWN_KEYS, terms);
    r = json_read_object(record, fields, ARRAY_SIZE(fields), why);
    queue.pid = (uint32_t)pid;
    queue.class_min = (uint32_t)class_min;
    if (r == 0 && class_min && !class_name)
        r = fail(why, -EINVAL, "\"class_min\" needs a \"class\"");
    if (r == 0 && class_name)
        r = copy_name(queue.class_name, "class", class_name, why);
    if (r == 0)
        r = trace_keep_text(trace, &queue.client, why);
    if (r == 0)
        r = copy_name(queue.name, "name", name, why);
    if (r == 0 && device)
        r = choose_device(&queue, device, why);
    queue.tenant = tenant ? trace_find_tenant(trace, tenant) : 0;
    if (r == 0 && tenant && !queue.tenant)
        r = fail(why, -ENOENT, "no tenant %s is declared above this queue",
                 text_quote(tenant).text);
    if (r == 0)
        r = contract_from_json(&queue.contract, terms, why);
    if (r == 0)
        r = join_runs(trace, &queue, run, class_run, why);
    return r < 0 ? r : trace_add_queue(trace, &queue, why);
}
