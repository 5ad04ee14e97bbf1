/* The time that a request of the Python package adds. python_requests.py measures it. */
#include <stdio.h>

#include "tests/bench/rows.h"

static void take_figure(const cJSON *figure)
{
    const struct goal goal = {
        .at_most = cJSON_GetNumberValue(cJSON_GetObjectItem(figure, "at_most")),
        .advisory = cJSON_IsTrue(cJSON_GetObjectItem(figure, "advisory")),
        .absolute = true,
    };

    report_figure((struct figure){ cJSON_GetStringValue(cJSON_GetObjectItem(figure, "name")),
                                   cJSON_GetStringValue(cJSON_GetObjectItem(figure, "variant")),
                                   "us", cJSON_GetNumberValue(cJSON_GetObjectItem(figure, "value")),
                                   NAN, goal });
}

void measure_python_row(void)
{
    char script[PATH_MAX], samples[16];
    const cJSON *figure;
    cJSON *figures = NULL;
    struct reason why;
    int r;

    snprintf(script, sizeof(script), "%s/bench/python_requests.py", bench.build);
    snprintf(samples, sizeof(samples), "%u", bench.samples);
    r = tool_run((const char *[]){ "python3", script, bench.build, bench.socket, samples, NULL },
                 &figures, &why);
    if (r == -ENOENT)
        report_skip(why.text);
    else if (r < 0)
        report_failure("python", &why);
    cJSON_ArrayForEach (figure, figures)
        take_figure(figure);
    cJSON_Delete(figures);
}
