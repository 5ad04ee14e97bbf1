/* `gpuarbctl report`: reads the options, loads the traces, and writes each requested format. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_writer.h"
#include "base/output_file.h"
#include "client/lab/commands.h"
#include "client/lab/report/runs.h"
#include "client/lab/trace/progress.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define USUAL_EXTENSION_MAX 5

/* In these lists, a space follows each extension. */
#define NEUTRAL_EXTENSIONS ".tmp .temp .part .new .old .bak .out "
#define LONG_EXTENSIONS ".pftrace .perfetto-trace .nsys-rep .ndjson .parquet .sqlite .markdown "

enum {
    OPTION_OUTPUT,
    OPTION_PERFETTO,
    OUTPUTS,
};

static const struct command_option options[OUTPUTS] = {
    [OPTION_OUTPUT] = { "output", "FILE", "write a page for a browser (-: standard output)" },
    [OPTION_PERFETTO] = { "perfetto", "FILE", "write JSON for Perfetto (-: standard output)" },
};

static int (*const writers[OUTPUTS])(const struct trace_report *, FILE *, struct reason *) = {
    [OPTION_OUTPUT] = report_write_page,
    [OPTION_PERFETTO] = report_write_perfetto,
};

static bool takes_standard_output(const struct invocation *invocation)
{
    for (size_t i = 0; i < OUTPUTS; i++)
        if (output_is_stdout(invocation->values[i]))
            return true;
    return false;
}

/*
 * Whether the name's ending stands for a format other than those listed. A temporary file's random
 * ending, a date or a version stands for no format.
 */
static bool promises_another_format(const char *path, const char *extensions)
{
    const char *name = basename(path), *dot = strrchr(name, '.');
    char word[32];

    if (!dot || dot == name || !strpbrk(dot, LETTERS) ||
        (dot[1] == 'v' && isdigit((uint8_t)dot[2])))
        return false;
    snprintf(word, sizeof(word), "%s ", dot);
    if (strlen(dot + 1) > USUAL_EXTENSION_MAX)
        return strcasestr(LONG_EXTENSIONS, word);
    return !strcasestr(extensions, word) && !strcasestr(NEUTRAL_EXTENSIONS, word);
}

static int check_options(const struct invocation *invocation, struct reason *why)
{
    const char *const *paths = invocation->values;
    const char *page = paths[OPTION_OUTPUT], *perfetto = paths[OPTION_PERFETTO];

    if (!page && !perfetto)
        return fail(why, -EINVAL, "report needs -o FILE.html, --perfetto FILE.json or both");
    if (page && perfetto && (strcmp(page, perfetto) == 0 || paths_are_one_file(page, perfetto)))
        return fail(why, -EINVAL, "--output and --perfetto name the same file");
    if (invocation->json && takes_standard_output(invocation))
        return fail(why, -EINVAL, "- and --json cannot share standard output");
    for (size_t i = 0; i < OUTPUTS; i++)
        for (char **trace = invocation->operands; paths[i] && *trace; trace++)
            if (paths_are_one_file(paths[i], *trace))
                return fail(why, -EINVAL, "--%s would overwrite the trace %s", options[i].name,
                            *trace);
    if (page && promises_another_format(page, ".html .htm "))
        return fail(why, -EINVAL,
                    "--output writes a web page, so name the file .html and not %s; a browser can "
                    "print the page to PDF, and --perfetto writes JSON",
                    strrchr(page, '.'));
    if (perfetto && promises_another_format(perfetto, ".json .trace "))
        return fail(why, -EINVAL, "--perfetto writes plain JSON, so name the file .json and not %s",
                    strrchr(perfetto, '.'));
    return 0;
}

static void print_json(const struct trace_report *report, const char *const *paths)
{
    struct json_writer json = { .out = stdout };

    json_begin_object(&json, NULL);
    for (size_t i = 0; i < OUTPUTS; i++)
        json_put_string(&json, options[i].name, paths[i]);
    json_put_count(&json, "runs", report->run_count);
    json_put_count(&json, "jobs", report->job_count);
    json_put_count(&json, "blocks", report->block_count);
    json_begin_array(&json, "by_run");
    for (size_t i = 0; i < report->run_count; i++) {
        json_begin_object(&json, NULL);
        json_put_string(&json, "name", report->runs[i].name);
        chains_put_json(&json, &report->runs[i].chains, &report->runs[i].trace);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
}

static void print_count(const char *before, uint64_t count, const char *noun)
{
    printf("%s%" PRIu64 " %s%s", before, count, noun, count == 1 ? "" : "s");
}

static int print_chains(const struct trace_report *report, struct reason *why)
{
    struct labelled_chains *runs = calloc(report->run_count, sizeof(*runs));
    int r;

    if (!runs)
        return fail_no_memory(why);
    for (size_t i = 0; i < report->run_count; i++)
        runs[i] = (struct labelled_chains){ report->runs[i].name, &report->runs[i].trace,
                                            &report->runs[i].chains };
    r = chains_print(runs, report->run_count, "RUN", stdout, why);
    free(runs);
    return r;
}

static int print_text(const struct trace_report *report, const char *const *paths,
                      struct reason *why)
{
    for (size_t i = 0; i < OUTPUTS; i++) {
        if (!paths[i])
            continue;
        printf("Wrote %s", paths[i]);
        print_count(": ", report->run_count, "run");
        print_count(", ", report->job_count, "job");
        if (report->block_count)
            print_count(", ", report->block_count, "block");
        puts(".");
    }
    return print_chains(report, why);
}

/* Opens the files first, so that a bad path fails early, and commits them only at the end. */
static int write_files(struct trace_report *report, struct output_file *files,
                       const struct invocation *invocation, struct reason *why)
{
    const char *const *paths = invocation->values;
    int r = 0;

    for (size_t i = 0; r == 0 && i < OUTPUTS; i++)
        r = paths[i] ? output_file_open(&files[i], paths[i], why) : 0;
    if (r == 0)
        r = report_load(report, invocation->operands, invocation->operand_count, why);
    for (size_t i = 0; r == 0 && i < OUTPUTS; i++) {
        if (!paths[i])
            continue;
        progress_begin_writing(files[i].stream);
        r = writers[i](report, files[i].stream, why);
        progress_end();
    }
    for (size_t i = 0; r == 0 && i < OUTPUTS; i++)
        r = paths[i] ? output_file_commit(&files[i], why) : 0;
    return r;
}

static int run_report(const struct invocation *invocation, struct reason *why)
{
    struct output_file files[OUTPUTS] = { 0 };
    struct trace_report report = { 0 };
    int r;

    if (check_options(invocation, why) < 0)
        return EXIT_USAGE;
    r = write_files(&report, files, invocation, why);
    if (r == 0 && invocation->json)
        print_json(&report, invocation->values);
    else if (r == 0 && !takes_standard_output(invocation))
        r = print_text(&report, invocation->values, why);
    for (size_t i = 0; i < OUTPUTS; i++)
        output_file_discard(&files[i]);
    report_free(&report);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command report_command = {
    .name = "report",
    .operand = "TRACE",
    .operands = OPERANDS_SEVERAL,
    .summary = "draw traces on one web page: timeline, latencies and comparison",
    .options = options,
    .option_count = ARRAY_SIZE(options),
    .examples = "  gpuarbctl report robot.jsonl -o robot.html\n"
                "  gpuarbctl report before.jsonl after.jsonl -o comparison.html\n"
                "  gpuarbctl report robot.jsonl -o robot.html --perfetto robot.json\n",
    .run = run_report,
};
