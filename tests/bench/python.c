/* The rows that Python scripts measure. Each script prints a JSON list of figures. */
#include <stdio.h>

#include "tests/bench/rows.h"

static const char *text_of(const cJSON *figure, const char *key)
{
    return cJSON_GetStringValue(cJSON_GetObjectItem(figure, key));
}

static double number_or_nan(const cJSON *figure, const char *key)
{
    return cJSON_GetNumberValue(cJSON_GetObjectItem(figure, key));
}

static void take_figure(const cJSON *figure)
{
    const double baseline = number_or_nan(figure, "baseline");
    const struct goal goal = {
        .at_most = number_or_nan(figure, "at_most"),
        .advisory = cJSON_IsTrue(cJSON_GetObjectItem(figure, "advisory")),
        .absolute = isnan(baseline),
    };

    report_figure((struct figure){ text_of(figure, "name"), text_of(figure, "variant"),
                                   text_of(figure, "unit"), number_or_nan(figure, "value"),
                                   baseline, goal });
}

/* The script gets the build folder and then these arguments, of which the second may be NULL. */
static void run_script(const char *name, const char *first, const char *second)
{
    char script[PATH_MAX];
    const cJSON *figure;
    cJSON *figures = NULL;
    struct reason why;
    int r;

    snprintf(script, sizeof(script), "%s/bench/%s", bench.build, name);
    r = tool_run((const char *[]){ "python3", script, bench.build, first, second, NULL }, &figures,
                 &why);
    if (r == -ENOENT)
        report_skip(why.text);
    else if (r < 0)
        report_failure(bench.row, &why);
    cJSON_ArrayForEach (figure, figures)
        take_figure(figure);
    cJSON_Delete(figures);
}

void measure_python_row(void)
{
    char samples[16];

    snprintf(samples, sizeof(samples), "%u", bench.samples);
    run_script("python_requests.py", bench.socket, samples);
}

void measure_feature_row(void)
{
    run_script("features.py", bench.row, NULL);
}
