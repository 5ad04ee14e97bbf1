/* gpuarb-bench: measures gpuarb beside the native driver, in one run. */
#include <getopt.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "tests/bench/bench.h"

struct bench bench = { .samples = 2000, .neighbour_kernels = 16 };

struct options {
    const char *backend, *json;
    bool baselines_only;
    int64_t limit_ns;
    char **rows; /* ends with NULL; empty for all */
};

static void print_usage(FILE *to)
{
    fputs("usage: gpuarb-bench [OPTION]... [ROW]...\n"
          "  --backend NAME         auto (the default), cuda, hip or cpu\n"
          "  --json FILE            write every figure, and each trial's breakdown\n"
          "  --breakdown            print where the hosted jobs' time went\n"
          "  --samples N            jobs for each latency (default 2000)\n"
          "  --neighbour-kernels N  in each job of a hosted neighbour (default 16)\n"
          "  --limit TIME           stop measuring after this long (default 150s)\n"
          "  --baselines            only the native figures, without gpuarbd (--backend cuda)\n"
          "rows:",
          to);
    for (const struct row *row = rows; row->name; row++)
        fprintf(to, " %s", row->name);
    fputc('\n', to);
}

static int parse_count(const char *text, unsigned *count, struct reason *why)
{
    char *end;
    long value = strtol(text, &end, 10);

    if (*end || value < 1 || value > 1000000)
        return fail(why, -EINVAL, "\"%s\" is not a number from 1 to 1000000", text);
    *count = (unsigned)value;
    return 0;
}

static int take_option(int option, struct options *options, struct reason *why)
{
    switch (option) {
    case 'b':
        options->backend = optarg;
        return 0;
    case 'j':
        options->json = optarg;
        return 0;
    case 'd':
        bench.breakdown = true;
        return 0;
    case 'n':
        options->baselines_only = true;
        return 0;
    case 's':
        return parse_count(optarg, &bench.samples, why);
    case 'k':
        return parse_count(optarg, &bench.neighbour_kernels, why);
    case 'l':
        return parse_duration(optarg, &options->limit_ns, why);
    case 'h':
        print_usage(stdout);
        exit(0);
    default:
        return fail(why, -EINVAL, "cannot follow the command line");
    }
}

static const struct row *find_row(const char *name)
{
    for (const struct row *row = rows; row->name; row++)
        if (strcmp(row->name, name) == 0)
            return row;
    return NULL;
}

static int parse_options(int argc, char **argv, struct options *options, struct reason *why)
{
    static const struct option known[] = {
        { "backend", required_argument, NULL, 'b' },
        { "json", required_argument, NULL, 'j' },
        { "breakdown", no_argument, NULL, 'd' },
        { "baselines", no_argument, NULL, 'n' },
        { "samples", required_argument, NULL, 's' },
        { "neighbour-kernels", required_argument, NULL, 'k' },
        { "limit", required_argument, NULL, 'l' },
        { "help", no_argument, NULL, 'h' },
        { 0 },
    };
    int option;

    while ((option = getopt_long(argc, argv, "", known, NULL)) != -1)
        if (take_option(option, options, why) < 0)
            return -EINVAL;
    options->rows = argv + optind;
    for (char **name = options->rows; *name; name++)
        if (!find_row(*name))
            return fail(why, -EINVAL, "there is no row \"%s\"", *name);
    if (options->baselines_only && strcmp(options->backend, "cuda") != 0)
        return fail(why, -EINVAL, "--baselines needs --backend cuda");
    return 0;
}

static void choose_native_and_module(const char *build)
{
    const struct native *const natives[] = { &cuda_native, &hip_native };
    const char *backend = bench.device.backend;

    for (size_t i = 0; i < ARRAY_SIZE(natives); i++)
        if (natives[i] && strcmp(natives[i]->backend, backend) == 0)
            bench.native = natives[i];
    if (strcmp(backend, "hip") == 0)
        snprintf(bench.module, sizeof(bench.module), "%s/kernels/workloads.%s.co", build,
                 bench.device.architecture);
    else
        snprintf(bench.module, sizeof(bench.module), "%s/kernels/workloads.%s", build,
                 strcmp(backend, "cuda") == 0 ? "ptx" : "so");
}

/* The daemon and the kernels are those of the build that this program is in. */
static int set_up(const struct options *options, struct reason *why)
{
    char *self = realpath("/proc/self/exe", NULL), gpuarbd[PATH_MAX];
    const char *build;
    int r = 0;

    if (!self)
        return fail_errno(why, "/proc/self/exe");
    build = dirname(dirname(self));
    snprintf(gpuarbd, sizeof(gpuarbd), "%s/bin/gpuarbd", build);
    bench.deadline_ns = time_after(clock_now(), options->limit_ns);
    if (options->baselines_only)
        snprintf(bench.device.backend, sizeof(bench.device.backend), "%s", options->backend);
    else
        r = daemon_start(gpuarbd, options->backend, why);
    choose_native_and_module(build);
    free(self);
    return r;
}

static void measure(const struct row *row)
{
    report_row(row->name);
    row->measure();
}

int main(int argc, char **argv)
{
    struct options options = { .backend = "auto", .limit_ns = 150 * SEC };
    struct reason why;
    int r;

    setvbuf(stdout, NULL, _IOLBF, 0);
    if (parse_options(argc, argv, &options, &why) < 0) {
        fprintf(stderr, "gpuarb-bench: %s\n", why.text);
        print_usage(stderr);
        return 2;
    }
    r = set_up(&options, &why);
    if (r == 0) {
        report_begin();
        for (const struct row *row = rows; !options.rows[0] && row->name; row++)
            measure(row);
        for (char **name = options.rows; *name; name++)
            measure(find_row(*name));
        r = report_end(options.json, &why);
    }
    daemon_stop();
    if (r < 0)
        fprintf(stderr, "gpuarb-bench: %s\n", why.text);
    return r < 0;
}
