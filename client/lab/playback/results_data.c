/* Scripts depend on these keys and columns: add new ones, and never rename, move or drop one. */
#include <inttypes.h>
#include <string.h>

#include "base/csv_writer.h"
#include "base/json_writer.h"
#include "client/lab/playback/results.h"

static void put_quantiles(struct json_writer *json, const char *key, const struct quantiles *times)
{
    json_begin_object(json, key);
    quantiles_put_json(json, times);
    json_end_object(json);
}

static void put_queue(struct json_writer *json, const char *name, const struct queue_result *result)
{
    const struct summary *summary = &result->summary;

    json_begin_object(json, NULL);
    json_put_string(json, "name", name);
    json_put_count(json, "device", result->granted.device);
    json_put_string(json, "device_name", result->device.name);
    json_put_string(json, "backend", result->device.backend);
    json_put_count(json, "jobs", summary->jobs);
    json_put_count(json, "misses", summary->misses);
    for (unsigned outcome = GPUARB_OK; outcome <= GPUARB_FAILED; outcome++)
        json_put_count(json, gpuarb_outcome_name(outcome), summary->outcomes[outcome]);
    json_put_count(json, "held_back", summary->held_back);
    json_put_real(json, "jobs_per_s", summary->jobs_per_s);
    put_quantiles(json, "latency", &summary->latency);
    put_quantiles(json, "replayer_lag", &summary->lag);
    json_end_object(json);
}

void results_print_json(const struct results *results, FILE *out)
{
    const struct trace *trace = &results->plan->trace;
    struct json_writer json = { .out = out };

    json_begin_object(&json, NULL);
    json_begin_array(&json, "runs");
    for (size_t run = 0; run < results->run_count; run++) {
        json_begin_object(&json, NULL);
        json_put_string(&json, "policy", results->runs[run].policy);
        json_begin_array(&json, "queues");
        for (size_t i = 0; i < trace->queue_count; i++)
            put_queue(&json, trace->queues[i].name, &results->runs[run].queues[i]);
        json_end_array(&json);
        chains_put_json(&json, &results->chains[run], trace);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
}

static void put_csv_number(FILE *out, bool present, int64_t value)
{
    fputc(',', out);
    if (present)
        fprintf(out, "%" PRId64, value);
}

static void put_csv_queue(FILE *out, const struct replay_plan *plan, const struct run *run,
                          size_t queue)
{
    for (size_t i = 0; i < run->queues[queue].released; i++) {
        const struct job_result *result = &run->queues[queue].jobs[i];
        int64_t deadline_ns = trace_deadline(&plan->trace, result->series, result->release_ns);

        csv_put_text(out, plan->trace.queues[queue].name);
        fprintf(out, ",%zu,%" PRId64, i, result->release_ns);
        put_csv_number(out, result->started, result->start_ns);
        put_csv_number(out, result->started, result->end_ns);
        put_csv_number(out, deadline_ns, deadline_ns);
        fprintf(out, ",%s,%s,%" PRId64 "\n", gpuarb_outcome_name(result->outcome), run->policy,
                result->submit_ns);
    }
}

void results_print_csv(const struct results *results, FILE *out)
{
    fputs("queue,job,release_ns,start_ns,end_ns,deadline_ns,outcome,policy,submit_ns\n", out);
    for (size_t run = 0; run < results->run_count; run++)
        for (size_t queue = 0; queue < results->plan->trace.queue_count; queue++)
            put_csv_queue(out, results->plan, &results->runs[run], queue);
}
