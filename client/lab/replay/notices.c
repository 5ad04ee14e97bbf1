#include "client/lab/replay/notices.h"

#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "base/map.h"
#include "client/ctl/command.h"
#include "client/lab/replay/blocked.h"

/* Counts each warning at the first queue that has it. counts has a zero for each queue. */
static int count_warnings(const struct run *run, size_t queue_count, size_t *counts)
{
    struct map counts_by_text = { 0 };
    int r = 0;

    for (size_t i = 0; r == 0 && i < queue_count; i++) {
        const char *text = run->queues[i].granted.warning;
        const uint64_t key = hash_bytes(0, text, strlen(text)) | 1;
        size_t *count = map_get(&counts_by_text, key);

        if (count) {
            ++*count;
        } else if (*text) {
            counts[i] = 1;
            r = map_put(&counts_by_text, key, &counts[i]);
        }
    }
    map_clear(&counts_by_text);
    return r;
}

static void give_for_queue(const struct replay_plan *plan, const struct run *run, size_t queue,
                           const char *subject, size_t warned_alike)
{
    const struct queue_result *result = &run->queues[queue];

    if (warned_alike == 1)
        notice("%s: %s", subject, result->granted.warning);
    else if (warned_alike > 1)
        notice("%s and %zu more: %s", subject, warned_alike - 1, result->granted.warning);
    if (result->summary.held_back)
        notice("%s: %" PRIu64 " jobs waited in the replayer, because of --max-waiting", subject,
               result->summary.held_back);
    if (result->first_failure.text[0])
        notice("%s: %s", subject, result->first_failure.text);
    blocked_explain(plan, run, queue, subject);
}

int notices_give(const struct replay_plan *plan, const struct run *run, bool names_policy,
                 struct reason *why)
{
    const struct trace *trace = &plan->trace;
    size_t *counts = calloc(trace->queue_count + 1, sizeof(*counts));
    int r = counts ? count_warnings(run, trace->queue_count, counts) : -ENOMEM;

    for (size_t i = 0; r == 0 && i < trace->queue_count; i++) {
        struct reason subject;

        reason_set(&subject, "%s%squeue \"%s\"", names_policy ? run->policy : "",
                   names_policy ? ": " : "", trace->queues[i].name);
        give_for_queue(plan, run, i, subject.text, counts[i]);
    }
    free(counts);
    return r < 0 ? fail_no_memory(why) : 0;
}
