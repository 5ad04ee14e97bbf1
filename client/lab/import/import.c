/* `gpuarbctl import`: its options and its files. */
#include <fcntl.h>
#include <unistd.h>

#include "base/output_file.h"
#include "base/text.h"
#include "base/units.h"
#include "client/lab/commands.h"
#include "client/lab/import/conversion.h"
#include "client/lab/import/number.h"
#include "client/lab/trace/progress.h"

enum {
    OPTION_OUTPUT,
    OPTION_COST,
    OPTION_GAP,
    OPTION_FOR,
    OPTION_DEVICE,
    OPTION_NAME,
};

static const struct command_option options[] = {
    [OPTION_OUTPUT] = { "output", "TRACE", "the trace to write (-: standard output)" },
    [OPTION_COST] = { "cost", "TIME",
                      "the GPU time of each request; add ,TASK=TIME to set it for one task" },
    [OPTION_GAP] = { "gap", "TIME",
                     "a stream that is idle this long starts a new job (default: 50us)" },
    [OPTION_FOR] = { "for", "TIME", "keep only the jobs released within this time" },
    [OPTION_DEVICE] = { "device", "N", "keep only this device, by its number in the file" },
    [OPTION_NAME] = { "name", "NAME", "start each queue's name with this" },
};

static int parse_time(const char *option, const char *text, int64_t max_ns, int64_t *ns,
                      struct reason *why)
{
    int r = text ? parse_duration(text, ns, why) : 0;

    if (r == 0 && text && *ns == 0)
        r = fail(why, -ERANGE, "the time must be above 0");
    if (r == 0 && *ns > max_ns)
        r = fail(why, -ERANGE, "the most is %s", format_duration(max_ns).text);
    return r < 0 ? fail_in(why, r, "--%s", option) : 0;
}

static int parse_cost(struct import_settings *settings, char *item, struct reason *why)
{
    struct cost *cost = &settings->costs[settings->cost_count];
    char *equals = strrchr(item, '=');

    if (settings->cost_count == COSTS_MAX)
        return fail(why, -E2BIG, "--cost takes at most %d times", COSTS_MAX);
    snprintf(cost->name, sizeof(cost->name), "%.*s", equals ? (int)(equals - item) : 0, item);
    for (const struct cost *other = settings->costs; other < cost; other++)
        if (strcmp(other->name, cost->name) == 0)
            return fail(why, -EINVAL, "--cost has two times for the same requests");
    settings->cost_count++;
    return parse_time("cost", equals ? equals + 1 : item, IMPORT_STEP_MAX_NS, &cost->ns, why);
}

static int parse_costs(struct import_settings *settings, const char *list, struct reason *why)
{
    char *copy = strdup(list), *rest = copy;
    int r = copy ? 0 : fail_no_memory(why);

    while (r == 0 && rest)
        r = parse_cost(settings, strsep(&rest, ","), why);
    free(copy);
    return r;
}

static int read_settings(struct import_settings *settings, const char *const *values,
                         struct reason *why)
{
    const char *device = values[OPTION_DEVICE], *name = values[OPTION_NAME];
    int r = 0;

    *settings = (struct import_settings){
        .gap_ns = IMPORT_GAP_NS, .name = name, .has_device = device, .max_jobs = REPLAY_JOBS_MAX
    };
    if (name && (!*name || strlen(name) > NAME_MAX_BYTES / 2 || !text_is_plain(name)))
        return fail(why, -EINVAL, "--name takes 1 to %d bytes of plain text", NAME_MAX_BYTES / 2);
    if (device && (!*device || device[strspn(device, "0123456789")]))
        return fail(why, -EINVAL, "--device takes a number, not %s", text_quote(device).text);
    if (device)
        settings->device = number_in_label((struct text_span){ device, strlen(device) });
    if (values[OPTION_COST])
        r = parse_costs(settings, values[OPTION_COST], why);
    if (r == 0)
        r = parse_time("gap", values[OPTION_GAP], INT64_MAX, &settings->gap_ns, why);
    if (r == 0)
        r = parse_time("for", values[OPTION_FOR], INT64_MAX, &settings->length_ns, why);
    return r;
}

static int check_paths(const struct invocation *invocation, struct reason *why)
{
    const char *output = invocation->values[OPTION_OUTPUT];

    if (!output)
        return fail(why, -EINVAL, "import needs -o TRACE, the file to write");
    if (output_is_stdout(output) && invocation->json)
        return fail(why, -EINVAL, "-o - and --json cannot share standard output");
    if (paths_are_one_file(output, invocation->operand))
        return fail(why, -EINVAL, "-o would overwrite the file to import");
    return 0;
}

static int convert_file(struct conversion *conversion, const char *path, const char *output_path,
                        struct reason *why)
{
    bool piped = strcmp(path, "-") == 0;
    int fd = piped ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC), r;
    struct output_file output;

    if (fd < 0)
        return fail_errno(why, "cannot open %s", path);
    r = output_file_open(&output, output_path, why);
    if (r < 0) {
        close(fd);
        return r;
    }
    progress_begin_writing(output.stream);
    progress_rename("reading");
    r = import_convert(conversion, fd, piped ? "standard input" : path, output.stream, why);
    if (r == 0)
        r = output_file_commit(&output, why);
    progress_end();
    output_file_discard(&output);
    return r;
}

static int run_import(const struct invocation *invocation, struct reason *why)
{
    static struct conversion conversion;
    const char *output = invocation->values[OPTION_OUTPUT];
    int r;

    if (check_paths(invocation, why) < 0 ||
        read_settings(&conversion.settings, invocation->values, why) < 0)
        return EXIT_USAGE;
    r = convert_file(&conversion, invocation->operand, output, why);
    if (r == 0 && invocation->json)
        import_print_json(&conversion, stdout);
    else if (r == 0)
        r = import_print_text(&conversion, output_is_stdout(output) ? stderr : stdout, why);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command import_command = {
    .name = "import",
    .operand = "FILE",
    .summary = "make a trace from PyTorch, rocprof, Nsight Systems or arrival files",
    .options = options,
    .option_count = ARRAY_SIZE(options),
    .examples = "  gpuarbctl import train.pt.trace.json.gz -o train.jsonl\n"
                "  gpuarbctl import 1234_kernel_trace.csv -o solver.jsonl --name solver\n"
                "  gpuarbctl import AzureLLMInferenceTrace_code.csv -o chat.jsonl --cost 40ms\n"
                "  gpuarbctl import A.json -o a.jsonl --cost 10ms,vgg19_rt=4ms --for 5s\n",
    .run = run_import,
};
