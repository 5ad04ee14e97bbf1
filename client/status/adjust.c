#include "client/status/adjust.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "client/status/snapshot.h"
#include "proto/limits.h"

static bool may_be_name(const char *word)
{
    return *word && strlen(word) <= NAME_MAX_BYTES && text_is_plain(word);
}

/* The word is an id if it is a number exactly as status prints one. Anything else is a name. */
static int choose_by_word(Gpuarb__Adjust *adjust, const char *word, struct reason *why)
{
    char canonical[24];
    uint64_t id = strtoull(word, NULL, 10);

    snprintf(canonical, sizeof(canonical), "%" PRIu64, id);
    if (strcmp(word, canonical) == 0) {
        adjust->which_case = GPUARB__ADJUST__WHICH_QUEUE;
        adjust->queue = id;
        return 0;
    }
    if (!may_be_name(word))
        return fail(why, -EINVAL, "%s cannot be a queue's name or id", text_quote(word).text);
    adjust->which_case = GPUARB__ADJUST__WHICH_NAME;
    adjust->name = (char *)word;
    return 0;
}

int adjust_choose(Gpuarb__Adjust *adjust, const char *target, const char *tenant,
                  struct reason *why)
{
    if (tenant && !may_be_name(tenant))
        return fail(why, -EINVAL, "%s cannot be a tenant's name", text_quote(tenant).text);
    if (tenant)
        adjust->tenant = (char *)tenant;
    return target ? choose_by_word(adjust, target, why) : 0;
}

int adjust_check_result(const Gpuarb__Adjusted *result, struct reason *why)
{
    int r = result->queue ? status_check_queue(result->queue, why) : 0;

    for (size_t i = 0; r == 0 && i < result->n_queues; i++)
        r = status_check_queue(result->queues[i], why);
    for (size_t i = 0; r == 0 && i < result->n_runs; i++)
        r = status_check_run(result->runs[i], why);
    return r;
}
