#include "client/lab/replay/outputs.h"

#include <string.h>

#include "client/ctl/command.h"
#include "client/lab/trace/progress.h"

int outputs_name_traces(struct outputs *outputs, const char *path, const char *const *policies,
                        size_t count, struct reason *why)
{
    const char *name = basename(path), *dot = strrchr(name, '.');
    int stem = (int)(dot && dot != name ? (size_t)(dot - path) : strlen(path));

    if (count > 1 && output_is_stream(path))
        return fail(why, -EINVAL, "-o %s takes one policy, since a trace holds one run", path);
    for (size_t i = 0; i < count; i++) {
        if (snprintf(outputs->trace_paths[i], PATH_MAX, "%.*s%s%s%s", stem, path,
                     count > 1 ? "." : "", count > 1 ? policies[i] : "", path + stem) >= PATH_MAX)
            return fail(why, -ENAMETOOLONG, "the path after -o is too long");
        for (size_t earlier = 0; earlier < i; earlier++)
            if (policies[earlier] == policies[i])
                return fail(why, -EINVAL, "with -o, --policy takes each policy once");
    }
    outputs->trace_count = count;
    return 0;
}

bool outputs_take_stdout(const struct outputs *outputs)
{
    return output_is_stdout(outputs->csv_path) || output_is_stdout(outputs->trace_paths[0]);
}

static bool is_an_input(const char *path, char *const *inputs)
{
    while (*inputs && !paths_are_one_file(path, *inputs))
        inputs++;
    return *inputs;
}

int outputs_check(const struct outputs *outputs, char *const *inputs, bool json, struct reason *why)
{
    const char *csv = outputs->csv_path;

    if (json && outputs_take_stdout(outputs))
        return fail(why, -EINVAL, "%s - and --json cannot share standard output",
                    output_is_stdout(csv) ? "--csv" : "-o");
    if (csv && is_an_input(csv, inputs))
        return fail(why, -EINVAL, "--csv would overwrite the trace");
    for (size_t i = 0; i < outputs->trace_count; i++) {
        const char *path = outputs->trace_paths[i];

        if (is_an_input(path, inputs))
            return fail(why, -EINVAL, "-o would overwrite the trace");
        if (csv && (strcmp(csv, path) == 0 || paths_are_one_file(csv, path) ||
                    (output_is_stdout(csv) && output_is_stdout(path))))
            return fail(why, -EINVAL, "--csv and -o name the same file");
    }
    return 0;
}

int outputs_open(struct outputs *outputs, struct reason *why)
{
    int r = outputs->csv_path ? output_file_open(&outputs->csv, outputs->csv_path, why) : 0;

    for (size_t i = 0; r == 0 && i < outputs->trace_count; i++)
        r = output_file_open(&outputs->traces[i], outputs->trace_paths[i], why);
    return r;
}

int outputs_write(struct outputs *outputs, const struct results *results, struct reason *why)
{
    int r = 0;

    if (outputs->csv_path) {
        progress_begin_writing(outputs->csv.stream);
        results_print_csv(results, outputs->csv.stream);
        progress_end();
        r = output_file_commit(&outputs->csv, why);
    }
    for (size_t i = 0; r == 0 && i < outputs->trace_count; i++) {
        progress_begin_writing(outputs->traces[i].stream);
        r = results_print_trace(results, i, outputs->traces[i].stream, why);
        progress_end();
        if (r < 0)
            return fail_in(why, r, "%s", outputs->trace_paths[i]);
        r = output_file_commit(&outputs->traces[i], why);
        if (r == 0 && outputs->trace_count > 1)
            notice("wrote %s", outputs->trace_paths[i]);
    }
    return r;
}

void outputs_discard(struct outputs *outputs)
{
    output_file_discard(&outputs->csv);
    for (size_t i = 0; i < outputs->trace_count; i++)
        output_file_discard(&outputs->traces[i]);
}
