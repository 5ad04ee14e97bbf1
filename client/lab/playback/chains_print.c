#include <inttypes.h>

#include "client/ctl/table.h"
#include "client/lab/playback/chains.h"

#define ARROW " -> "

void chains_put_json(struct json_writer *json, const struct chains *chains,
                     const struct trace *trace)
{
    if (chains->count == 0)
        return;
    json_begin_array(json, "chains");
    for (const struct chain *chain = chains->list; chain < chains->list + chains->count; chain++) {
        json_begin_object(json, NULL);
        json_begin_array(json, "queues");
        for (size_t i = 0; i < chain->queue_count; i++)
            json_put_string(json, NULL, trace->queues[chain->queues[i]].name);
        json_end_array(json);
        json_put_count(json, "passes", chain->passes);
        json_put_count(json, "misses", chain->misses);
        json_put_count(json, "broken", chain->broken);
        json_begin_object(json, "latency");
        quantiles_put_json(json, &chain->latency);
        json_end_object(json);
        json_end_object(json);
    }
    json_end_array(json);
}

static void add_row(struct table *table, const struct labelled_chains *run,
                    const struct chain *chain)
{
    const struct quantiles *latency = &chain->latency;
    char name[CHAIN_QUEUES_MAX * (NAME_MAX_BYTES + sizeof(ARROW))], *end = name;

    for (size_t i = 0; i < chain->queue_count; i++)
        end += sprintf(end, "%s%s", i ? ARROW : "", run->trace->queues[chain->queues[i]].name);
    table_add(table, "%s", name);
    table_add(table, "%s", run->label);
    table_add(table, "%" PRIu64, chain->passes);
    table_add(table, "%s", quantile_text(latency, latency->p50_ns).text);
    table_add(table, "%s", quantile_text(latency, latency->p99_ns).text);
    table_add(table, "%s", quantile_text(latency, latency->max_ns).text);
    table_add(table, "%" PRIu64, chain->misses);
    table_add(table, "%.0" PRIu64, chain->broken); /* 0 prints as nothing */
}

int chains_print(const struct labelled_chains *runs, size_t count, const char *heading, FILE *out,
                 struct reason *why)
{
    const struct column columns[] = {
        { .heading = "CHAIN" },
        { .heading = heading },
        { "PASSES", .right = true },
        { "p50", .right = true, .group = "END TO END" },
        { "p99", .right = true, .group = "END TO END" },
        { "max", .right = true, .group = "END TO END" },
        { "MISSES", .right = true },
        { "BROKEN", .right = true, .optional = true },
    };
    struct table table = TABLE_OF(columns);
    size_t rows = 0;

    for (size_t run = 0; run < count; run++)
        for (size_t i = 0; i < runs[run].chains->count; i++, rows++)
            add_row(&table, &runs[run], &runs[run].chains->list[i]);
    if (rows == 0)
        return 0;
    fputc('\n', out);
    return table_print(&table, out, why);
}
