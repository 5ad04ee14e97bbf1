/* The calls behind `gpuarbctl status` and `gpuarbctl set`. Each uses a connection of its own. */
#include <gpuarb.h>
#include <stdlib.h>

#include "client/lib/api.h"
#include "client/status/adjust.h"
#include "client/status/json.h"
#include "client/status/query.h"
#include "proto/contract_message.h"
#include "proto/contract_text.h"

/* Closes a stream from open_memstream(), which may be NULL. */
static int finish_text(FILE *out, char **text, struct reason *why)
{
    bool failed = !out || ferror(out);

    if (out)
        failed |= fclose(out) != 0;
    if (!failed && *text)
        return 0;
    free(*text);
    *text = NULL;
    return fail_no_memory(why);
}

static int get_status(const char *socket, char **json, struct reason *why)
{
    struct snapshot snapshot = { 0 };
    int r = snapshot_take(&snapshot, socket, why);
    size_t size;

    *json = NULL;
    if (r == 0) {
        FILE *out = open_memstream(json, &size);

        if (out)
            status_print_json(&snapshot, out);
        r = finish_text(out, json, why);
    }
    snapshot_free(&snapshot);
    return r;
}

int gpuarb_status(const char *socket, char **json)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = require(json, &why);

    if (r == 0)
        r = get_status(socket, json, &why);
    return api_return(r, &why, "gpuarb_status()");
}

static int send_adjustment(const char *socket, Gpuarb__Adjust *adjust, char **json,
                           struct reason *why)
{
    const Gpuarb__Adjusted *result = NULL;
    struct arena arena = { 0 };
    int r = query_adjust(socket, adjust, &arena, &result, why);
    size_t size;

    if (r == 0)
        r = adjust_check_result(result, why);
    if (r == 0 && result->n_refusals)
        r = fail(why, -EPERM, "gpuarbd refused the change for %zu of them: %s", result->n_refusals,
                 result->refusals[0]);
    if (r == 0 && json) {
        FILE *out = open_memstream(json, &size);

        if (out)
            status_print_adjusted_json(result, out);
        r = finish_text(out, json, why);
    }
    arena_free(&arena);
    return r;
}

static int set_terms(const char *socket, Gpuarb__Adjust *adjust, const char *terms, char **json,
                     struct reason *why)
{
    Gpuarb__Amendment amendment = GPUARB__AMENDMENT__INIT;
    Gpuarb__Contract contract = GPUARB__CONTRACT__INIT;
    struct written_contract written;
    char *fields[TERMS_TOTAL];
    Gpuarb__CuMask mask;
    int r = contract_text_parse_change(terms, &written, why);

    if (r < 0)
        return r;
    for_each_term (term)
        if (written.given & TERM_BIT(term->id))
            fields[amendment.n_fields++] = (char *)term->key;
    if (amendment.n_fields == 0)
        return fail(why, -EINVAL, "set needs a term to change, such as priority=10");
    contract_to_message(&written.terms, &contract, &mask);
    amendment.contract = &contract;
    amendment.fields = fields;
    adjust->action_case = GPUARB__ADJUST__ACTION_SET;
    adjust->set = &amendment;
    r = send_adjustment(socket, adjust, json, why);
    adjust->set = NULL;
    return r;
}

int gpuarb_set(const char *socket, const char *target, const char *tenant, const char *terms,
               char **json)
{
    DEFER_CANCELLATION();
    Gpuarb__Adjust adjust = GPUARB__ADJUST__INIT;
    struct reason why;
    int r = require(terms, &why);

    if (json)
        *json = NULL;
    if (r == 0 && !target && !tenant)
        r = fail(&why, -EINVAL, "set needs a target (a run, a queue or a pattern), or a tenant");
    if (r == 0)
        r = adjust_choose(&adjust, target, tenant, &why);
    if (r == 0)
        r = set_terms(socket, &adjust, terms, json, &why);
    return api_return(r, &why, "gpuarb_set()");
}

void gpuarb_text_free(char *text)
{
    free(text);
}
