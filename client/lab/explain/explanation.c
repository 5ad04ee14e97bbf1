#include "client/lab/explain/explanation.h"

#include <inttypes.h>
#include <string.h>

#include "base/json_writer.h"
#include "base/units.h"
#include "client/lab/trace/namesakes.h"

#define NEEDS_NO_QUOTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-./:@"

enum {
    BAR_WIDTH = 30,
    WAITS_SHOWN = 6,
};

static const char *const cause_names[] = {
    [CAUSE_QUEUE] = "queue", [CAUSE_LAUNCH] = "launch",     [CAUSE_BACKLOG] = "backlog",
    [CAUSE_CAP] = "cap",     [CAUSE_DISPATCH] = "dispatch", [CAUSE_PREEMPTION] = "preemption",
};

static const char *name_of(const struct explanation *explanation, size_t queue)
{
    return explanation->history->trace->queues[queue].name;
}

struct command_line {
    char text[4 * NAME_MAX_BYTES + 128];
};

/*
 * Builds the `gpuarbctl set` command, quoted so that any queue name is safe to paste into a shell.
 */
static struct command_line command_for(const struct explanation *explanation,
                                       const struct change *change)
{
    const char *name = explanation->target.word;
    size_t length = strlen(name), at = 0;
    const char *quote = strspn(name, NEEDS_NO_QUOTES) < length ? "'" : "";
    char word[4 * NAME_MAX_BYTES + 1] = "";
    struct command_line line;

    for (size_t i = 0; i < length; i++) {
        if (name[i] == '\'')
            at = (size_t)(stpcpy(word + at, "'\\'") - word);
        word[at++] = name[i];
    }
    if (*name == '-')
        snprintf(line.text, sizeof(line.text), "gpuarbctl set %s -- %s%s%s", change->options, quote,
                 word, quote);
    else
        snprintf(line.text, sizeof(line.text), "gpuarbctl set %s%s%s %s", quote, word, quote,
                 change->options);
    return line;
}

static bool has_command(const struct explanation *explanation, const struct change *change)
{
    return change->options[0] && explanation->target.word[0];
}

static struct reason text_for(const struct explanation *explanation, const struct change *change)
{
    struct reason text = change->what;

    if (change->options[0] && !has_command(explanation, change))
        reason_set(&text, "Set %s by the queue's id, since its name could mean another queue. %s",
                   change->options, change->what.text);
    return text;
}

static bool ranks_by_priority(const struct explanation *explanation)
{
    return history_policy(explanation->history) == &policy_arbiter;
}

static void print_part(FILE *out, const char *name, int64_t ns, int64_t whole_ns)
{
    double share = (double)ns / (double)MAX(whole_ns, 1);
    int filled = (int)(share * BAR_WIDTH + 0.5);

    fprintf(out, "  %-9s %9s %4.0f%%%s", name, format_duration(ns).text, 100 * share,
            filled ? "  " : "");
    while (filled-- > 0)
        fputc('#', out);
    fputc('\n', out);
}

static void print_wait(FILE *out, const struct wait *wait, bool priorities)
{
    fprintf(out, "%21s  ", format_duration(wait->ns).text);
    if (wait->cause == CAUSE_QUEUE && (wait->queue == NO_QUEUE || !priorities))
        fprintf(out, "behind %s\n", wait->name);
    else if (wait->cause == CAUSE_QUEUE)
        fprintf(out, "behind %s, priority %" PRId64 "\n", wait->name, wait->priority);
    else if (wait->cause == CAUSE_LAUNCH)
        fprintf(out, "behind launches that %s had in flight, of up to %s\n", wait->name,
                format_duration(wait->longest_launch_ns).text);
    else if (wait->cause == CAUSE_PREEMPTION)
        fprintf(out, "for the GPU to preempt %s\n", wait->name);
    else if (wait->cause == CAUSE_BACKLOG)
        fputs("behind its own earlier jobs\n", out);
    else if (wait->cause == CAUSE_CAP)
        fputs("held by a cap\n", out);
    else
        fputs("for wake-ups and launching\n", out);
}

static void print_breakdown(const struct explanation *explanation, FILE *out)
{
    const struct breakdown *breakdown = &explanation->breakdown;
    int64_t whole_ns = past_job_latency(explanation->stats.worst), rest_ns = 0;

    print_part(out, "waiting", breakdown->waiting_ns, whole_ns);
    for (size_t i = 0; i < breakdown->wait_count; i++) {
        if (i < WAITS_SHOWN)
            print_wait(out, &breakdown->waits[i], ranks_by_priority(explanation));
        else
            rest_ns += breakdown->waits[i].ns;
    }
    if (rest_ns)
        fprintf(out, "%21s  for other causes\n", format_duration(rest_ns).text);
    print_part(out, "transfers", breakdown->transfers_ns, whole_ns);
    print_part(out, "running", breakdown->running_ns, whole_ns);
    if (breakdown->idle_ns)
        print_part(out, "idle", breakdown->idle_ns, whole_ns);
    if (explanation->stats.worst->over_budget)
        fputs("\nThe job needed more than was left of its budget, so it lost its reservation's "
              "rank.\n",
              out);
}

static void print_summary(const struct explanation *explanation, FILE *out)
{
    const struct queue_stats *stats = &explanation->stats;
    const struct past_job *job = stats->worst;

    fputs(name_of(explanation, explanation->queue), out);
    if (ranks_by_priority(explanation))
        fprintf(out, ", priority %" PRId64, past_job_priority(explanation->history->trace, job));
    else
        fprintf(out, ", under the policy %s", history_policy(explanation->history)->name);
    fprintf(out, ": %" PRIu64 " %sjob%s, %" PRIu64 " missed, median %s\n\n", stats->jobs,
            explanation->history->simulated ? "simulated " : "", stats->jobs == 1 ? "" : "s",
            stats->misses, format_duration(stats->median_ns).text);
    fputs("Its worst job, ", out);
    if (job->series->label)
        fprintf(out, "\"%s\", ", job->series->label);
    fprintf(out, "released at %.6f s, %s %s", (double)job->release_ns / SEC,
            job->outcome == TRACE_SKIPPED ? "was skipped after" : "took",
            format_duration(past_job_latency(job)).text);
    if (job->deadline_ns && job->end_ns > job->deadline_ns)
        fprintf(out, ", %s past its deadline",
                format_duration(job->end_ns - job->deadline_ns).text);
    fputs(":\n\n", out);
}

static void print_misses(const struct queue_stats *before, const struct queue_stats *after,
                         FILE *out)
{
    if (before->misses || after->misses)
        fprintf(out, ", misses %" PRIu64 " -> %" PRIu64 " of %" PRIu64, before->misses,
                after->misses, after->jobs);
    fputs(".\n", out);
}

static void print_step(const struct explanation *explanation, size_t index, FILE *out)
{
    const struct advice_step *step = &explanation->advice.steps[index];

    fputs(index ? "\nAnd then:\n\n" : "\nWhat would help:\n\n", out);
    if (has_command(explanation, &step->change))
        fprintf(out, "  %s\n", command_for(explanation, &step->change).text);
    fprintf(out, "  %s\n", text_for(explanation, &step->change).text);
    if (step->untried) {
        fprintf(out, "  Not simulated: %s.\n", step->untried);
        return;
    }
    fprintf(out, "  Simulated: worst %s -> %s", format_duration(step->before.worst_ns).text,
            format_duration(step->after.worst_ns).text);
    print_misses(&step->before, &step->after, out);
    if (step->payer == NO_QUEUE)
        return;
    fprintf(out, "  The cost to %s: median %s -> %s", name_of(explanation, step->payer),
            format_duration(step->payer_before.median_ns).text,
            format_duration(step->payer_after.median_ns).text);
    print_misses(&step->payer_before, &step->payer_after, out);
}

/* Says where the suffix of a name such as "camera#2" comes from. Returns whether it had one. */
static bool print_suffix_note(const struct trace *trace, size_t queue, FILE *out)
{
    const struct trace_queue *named = &trace->queues[queue], *first = namesakes_first(trace, named);

    if (first != named)
        fprintf(out,
                "\n%s is a later queue with the name %s. A recording adds a number when\n"
                "a program restarts, runs twice at once, or gets new limits.\n",
                named->name, first->name);
    return first != named;
}

/* One note is enough, for the first such name that the breakdown showed. */
static void print_note_on_names(const struct explanation *explanation, FILE *out)
{
    const struct trace *trace = explanation->history->trace;
    const struct breakdown *breakdown = &explanation->breakdown;
    bool noted = print_suffix_note(trace, explanation->queue, out);

    for (size_t i = 0; !noted && i < breakdown->wait_count; i++)
        if (breakdown->waits[i].name && breakdown->waits[i].queue != NO_QUEUE)
            noted = print_suffix_note(trace, breakdown->waits[i].queue, out);
}

void explanation_print_text(const struct explanation *explanation, FILE *out)
{
    const struct advice *advice = &explanation->advice;

    print_summary(explanation, out);
    print_breakdown(explanation, out);
    print_note_on_names(explanation, out);
    for (size_t i = 0; i < advice->step_count; i++)
        print_step(explanation, i, out);
    if (advice->remark.text[0])
        fprintf(out, "\n%s\n", advice->remark.text);
}

static void put_worst(struct json_writer *json, const struct past_job *job,
                      const struct breakdown *breakdown)
{
    json_begin_object(json, "worst");
    json_put_optional(json, "id", job->series->id, job->series->id);
    json_put_string(json, "label", job->series->label);
    json_put_string(json, "outcome", trace_outcome_names[job->outcome - TRACE_OK]);
    json_put_integer(json, "release_ns", job->release_ns);
    json_put_optional(json, "deadline_ns", job->deadline_ns, job->deadline_ns);
    json_put_bool(json, "over_budget", job->over_budget);
    json_put_integer(json, "latency_ns", past_job_latency(job));
    json_put_integer(json, "waiting_ns", breakdown->waiting_ns);
    json_put_integer(json, "transfers_ns", breakdown->transfers_ns);
    json_put_integer(json, "running_ns", breakdown->running_ns);
    json_put_integer(json, "idle_ns", breakdown->idle_ns);
    json_begin_array(json, "waits");
    for (size_t i = 0; i < breakdown->wait_count; i++) {
        json_begin_object(json, NULL);
        json_put_string(json, "cause", cause_names[breakdown->waits[i].cause]);
        json_put_string(json, "behind", breakdown->waits[i].name);
        json_put_integer(json, "waiting_ns", breakdown->waits[i].ns);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void put_figures(struct json_writer *json, const char *key,
                        const struct queue_stats *figures)
{
    json_begin_object(json, key);
    json_put_count(json, "jobs", figures->jobs);
    json_put_count(json, "misses", figures->misses);
    json_put_integer(json, "p50_ns", figures->median_ns);
    json_put_integer(json, "worst_ns", figures->worst_ns);
    json_end_object(json);
}

/* Writes null if queue is NULL. */
static void put_effect(struct json_writer *json, const char *key, const char *queue,
                       const struct queue_stats *before, const struct queue_stats *after)
{
    if (!queue) {
        json_put_null(json, key);
        return;
    }
    json_begin_object(json, key);
    json_put_string(json, "queue", queue);
    put_figures(json, "before", before);
    put_figures(json, "after", after);
    json_end_object(json);
}

static void put_step(struct json_writer *json, const struct explanation *explanation,
                     const struct advice_step *step)
{
    const struct change *change = &step->change;

    json_begin_object(json, NULL);
    json_put_string(json, "setting", change->setting);
    json_put_string(json, "queue", name_of(explanation, change->queue));
    json_put_string(json, "command",
                    has_command(explanation, change) ? command_for(explanation, change).text
                                                     : NULL);
    json_put_string(json, "text", text_for(explanation, change).text);
    put_effect(json, "effect", step->untried ? NULL : name_of(explanation, explanation->queue),
               &step->before, &step->after);
    put_effect(json, "price", step->payer == NO_QUEUE ? NULL : name_of(explanation, step->payer),
               &step->payer_before, &step->payer_after);
    json_end_object(json);
}

void explanation_print_json(const struct explanation *explanation, FILE *out)
{
    const struct advice *advice = &explanation->advice;
    struct json_writer json = { .out = out };

    json_begin_object(&json, NULL);
    json_put_string(&json, "queue", name_of(explanation, explanation->queue));
    json_put_bool(&json, "simulated", explanation->history->simulated);
    json_put_count(&json, "jobs", explanation->stats.jobs);
    json_put_count(&json, "misses", explanation->stats.misses);
    json_put_integer(&json, "p50_ns", explanation->stats.median_ns);
    put_worst(&json, explanation->stats.worst, &explanation->breakdown);
    json_begin_array(&json, "advice");
    for (size_t i = 0; i < advice->step_count; i++)
        put_step(&json, explanation, &advice->steps[i]);
    json_end_array(&json);
    json_put_string(&json, "remark", advice->remark.text[0] ? advice->remark.text : NULL);
    json_end_object(&json);
}
