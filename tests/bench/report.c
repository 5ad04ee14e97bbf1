#include <cjson/cJSON.h>
#include <math.h>
#include <stdio.h>

#include "tests/bench/bench.h"

#define LINE "%-15s %-15s %-12s %12s %12s %6s  %-12s %s\n"

static const char *const phase_names[PHASES] = {
    "call_to_release", "release_to_grant", "grant_to_start", "start_to_end", "end_to_seen",
};

static cJSON *figures, *trials;
static unsigned failures;

struct cell {
    char text[32];
};

void report_begin(void)
{
    if (bench.daemon)
        printf("%s (%s, %u CUs)\n", bench.device.name, bench.device.backend, bench.device.cus);
    if (!bench.native)
        puts("No GPU with a native baseline: hosted figures only, with smaller kernels on a CPU.");
    printf("\n" LINE, "row", "figure", "variant", "value", "baseline", "ratio", "goal", "verdict");
}

static cJSON *append_object(cJSON *array, const char *name)
{
    cJSON *object = cJSON_CreateObject();

    cJSON_AddItemToArray(array, object);
    cJSON_AddStringToObject(object, "name", name);
    return object;
}

void report_row(void)
{
    cJSON *row = results_replace_row(bench.row);

    if (bench.no_preemption)
        cJSON_AddFalseToObject(row, "preemption");
    figures = cJSON_AddArrayToObject(row, "figures");
    trials = cJSON_AddArrayToObject(row, "trials");
}

static void add_if_set(cJSON *object, const char *key, double value)
{
    if (value != 0 && !isnan(value))
        cJSON_AddNumberToObject(object, key, value);
}

static void report_phases(cJSON *trial, const struct result *result)
{
    cJSON *phases = cJSON_AddArrayToObject(trial, "phases");

    for (unsigned i = 0; i < PHASES; i++) {
        cJSON *phase = append_object(phases, phase_names[i]);

        cJSON_AddNumberToObject(phase, "p50_us", result->phases[i].p50_us);
        cJSON_AddNumberToObject(phase, "p99_us", result->phases[i].p99_us);
        cJSON_AddNumberToObject(phase, "slowest_jobs_mean_us", result->slowest_phase_us[i]);
        if (bench.breakdown)
            printf("    %-26s p50 %8.1f  p99 %8.1f  in the slowest jobs %8.1f us\n", phase_names[i],
                   result->phases[i].p50_us, result->phases[i].p99_us, result->slowest_phase_us[i]);
    }
}

void report_trial(const char *name, const struct result *result)
{
    cJSON *trial = append_object(trials, name);

    add_if_set(trial, "samples", result->samples);
    add_if_set(trial, "p50_us", result->latency.p50_us);
    add_if_set(trial, "p99_us", result->latency.p99_us);
    add_if_set(trial, "kernels_per_s", result->kernels_per_s);
    add_if_set(trial, "neighbour_kernels_per_s", result->neighbour_kernels_per_s);
    add_if_set(trial, "neighbour_allocations_per_s", result->neighbour_allocations_per_s);
    add_if_set(trial, "seconds", result->seconds);
    if (bench.breakdown && result->kernels_per_s > 0)
        printf("  %-28s %.1f launches a second\n", name, result->kernels_per_s);
    if (bench.breakdown && result->latency.p50_us > 0)
        printf("  %-28s p50 %8.1f  p99 %8.1f us\n", name, result->latency.p50_us,
               result->latency.p99_us);
    if (result->phases[PHASE_TO_SEEN].p99_us > 0)
        report_phases(trial, result);
}

void report_failure(const char *name, const struct reason *why)
{
    failures++;
    cJSON_AddStringToObject(append_object(trials, name), "error", why->text);
    printf("%-15s FAILED (%s): %s\n", bench.row, name, why->text);
}

void report_skip(const char *cause)
{
    cJSON_AddStringToObject(append_object(trials, bench.row), "skipped", cause);
    printf("%-15s skipped: %s\n", bench.row, cause);
}

static struct cell format_number(double value, int decimals, const char *unit)
{
    struct cell cell = { "-" };

    if (!isnan(value))
        snprintf(cell.text, sizeof(cell.text), "%.*f%s%s", decimals, value, *unit ? " " : "", unit);
    return cell;
}

static struct cell format_value(double value, const char *unit)
{
    return format_number(value, fabs(value) < 1 ? 3 : value < 1000, unit);
}

static struct cell format_goal(struct goal goal)
{
    struct cell cell = { "" };

    if (goal.at_most > 0 && goal.at_least > 0)
        snprintf(cell.text, sizeof(cell.text), "%g to %g", goal.at_least, goal.at_most);
    else if (goal.at_most > 0)
        snprintf(cell.text, sizeof(cell.text), "<= %g", goal.at_most);
    else if (goal.at_least > 0)
        snprintf(cell.text, sizeof(cell.text), ">= %g", goal.at_least);
    return cell;
}

void report_figure(struct figure figure)
{
    static const char *const verdicts[2][2] = { { "MISSED", "met" }, { "(missed)", "(met)" } };
    struct goal goal = figure.goal;
    double ratio = figure.value / figure.baseline, judged = goal.absolute ? figure.value : ratio;
    bool can_judge = !isnan(judged) && (goal.at_most > 0 || goal.at_least > 0);
    bool met = (goal.at_least == 0 || judged >= goal.at_least) &&
               (goal.at_most == 0 || judged <= goal.at_most);
    cJSON *object;

    if (isnan(figure.value) && isnan(figure.baseline))
        return;
    printf(LINE, bench.row, figure.name, figure.variant,
           format_value(figure.value, figure.unit).text,
           format_value(figure.baseline, figure.unit).text, format_number(ratio, 3, "").text,
           format_goal(goal).text, can_judge ? verdicts[goal.advisory][met] : "");

    object = append_object(figures, figure.name);
    cJSON_AddStringToObject(object, "variant", figure.variant);
    cJSON_AddStringToObject(object, "unit", figure.unit);
    cJSON_AddNumberToObject(object, "value", figure.value); /* cJSON writes NAN as null */
    add_if_set(object, "baseline", figure.baseline);
    add_if_set(object, "ratio", ratio);
    add_if_set(object, "at_most", goal.at_most);
    add_if_set(object, "at_least", goal.at_least);
    if (can_judge) {
        cJSON_AddBoolToObject(object, "met", met);
        cJSON_AddBoolToObject(object, "binding", !goal.advisory);
    }
}

int report_end(struct reason *why)
{
    return failures > 0 ? fail(why, -EIO, "%u of the trials failed", failures) : 0;
}
