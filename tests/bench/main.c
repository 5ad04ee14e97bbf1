/* gpuarb-bench: measures gpuarb beside the native driver, in one run. */
#include <fcntl.h>
#include <getopt.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memfd.h"
#include "base/units.h"
#include "tests/bench/bench.h"

enum {
    TORCH_SAMPLES = 1000,
    PEER_SAMPLES = 300,
};

/* UINT_MAX stands for a default that depends on --samples. */
struct bench bench = {
    .samples = 2000,
    .torch_samples = UINT_MAX,
    .peer_samples = UINT_MAX,
    .neighbour_kernels = 16,
};

struct options {
    const char *backend, *json;
    bool baselines_only;
    int64_t limit_ns;
    char **rows; /* names of rows and groups, ending with NULL; empty for all */
};

static bool is_called(const struct row *row, const char *name)
{
    return strcmp(row->name, name) == 0 || strcmp(row->group, name) == 0;
}

/* Returns the first row with this name or in this group, or NULL. */
static const struct row *find_row(const char *name)
{
    for (const struct row *row = rows; row->name; row++)
        if (is_called(row, name))
            return row;
    return NULL;
}

static void print_group(const char *group, FILE *to)
{
    fprintf(to, "  %s:", group);
    for (const struct row *row = rows; row->name; row++)
        if (is_called(row, group))
            fprintf(to, " %s", row->name);
    fputc('\n', to);
}

static void print_usage(FILE *to)
{
    fputs(
        "usage: gpuarb-bench [OPTION]... [ROW|GROUP]...\n"
        "  --backend NAME         auto (the default), cuda, hip or cpu\n"
        "  --json FILE            merge every figure and trial into this file\n"
        "  --breakdown            print where the hosted jobs' time went, and gated pairs' status\n"
        "  --samples N            jobs for each latency (default 2000)\n"
        "  --peer-samples N       the same under time-slicing and MPS (default 300); 0 skips them\n"
        "  --torch-samples N      the same for PyTorch's requests (default 1000)\n"
        "  --no-preemption        turn preemption off in gpuarbd's config\n"
        "  --neighbour-kernels N  in each job of a short or wide neighbour (default 16)\n"
        "  --limit TIME           stop measuring after this long (default 1h)\n"
        "  --baselines            only the native figures, without gpuarbd (--backend cuda)\n"
        "groups, and their rows:\n",
        to);
    for (const struct row *row = rows; row->name; row++)
        if (find_row(row->group) == row)
            print_group(row->group, to);
}

static int parse_count(const char *text, long least, unsigned *count, struct reason *why)
{
    char *end;
    long value = strtol(text, &end, 10);

    if (end == text || *end || value < least || value > 1000000)
        return fail(why, -EINVAL, "\"%s\" is not a number from %ld to 1000000", text, least);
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
    case 'P':
        bench.no_preemption = true;
        return 0;
    case 's':
        return parse_count(optarg, 1, &bench.samples, why);
    case 'p':
        return parse_count(optarg, 0, &bench.peer_samples, why);
    case 't':
        return parse_count(optarg, 1, &bench.torch_samples, why);
    case 'k':
        return parse_count(optarg, 1, &bench.neighbour_kernels, why);
    case 'l':
        return parse_duration(optarg, &options->limit_ns, why);
    case 'h':
        print_usage(stdout);
        exit(0);
    default:
        return fail(why, -EINVAL, "cannot follow the command line");
    }
}

static int parse_options(int argc, char **argv, struct options *options, struct reason *why)
{
    static const struct option known[] = {
        { "backend", required_argument, NULL, 'b' },
        { "json", required_argument, NULL, 'j' },
        { "breakdown", no_argument, NULL, 'd' },
        { "baselines", no_argument, NULL, 'n' },
        { "no-preemption", no_argument, NULL, 'P' },
        { "samples", required_argument, NULL, 's' },
        { "peer-samples", required_argument, NULL, 'p' },
        { "torch-samples", required_argument, NULL, 't' },
        { "neighbour-kernels", required_argument, NULL, 'k' },
        { "limit", required_argument, NULL, 'l' },
        { "help", no_argument, NULL, 'h' },
        { 0 },
    };
    int option;

    while ((option = getopt_long(argc, argv, "", known, NULL)) != -1)
        if (take_option(option, options, why) < 0)
            return -EINVAL;
    if (bench.peer_samples == UINT_MAX)
        bench.peer_samples = MIN(bench.samples, PEER_SAMPLES);
    if (bench.torch_samples == UINT_MAX)
        bench.torch_samples = MIN(bench.samples, TORCH_SAMPLES);
    options->rows = argv + optind;
    for (char **name = options->rows; *name; name++)
        if (!find_row(*name))
            return fail(why, -EINVAL, "there is no row or group \"%s\"", *name);
    if (options->baselines_only && strcmp(options->backend, "cuda") != 0)
        return fail(why, -EINVAL, "--baselines needs --backend cuda");
    return 0;
}

static void choose_native(void)
{
    const struct native *const natives[] = { &cuda_native, &hip_native };

    for (size_t i = 0; i < ARRAY_SIZE(natives); i++)
        if (natives[i] && strcmp(natives[i]->backend, bench.device.backend) == 0)
            bench.native = natives[i];
}

/*
 * The image is read up front, since a party that runs as another user may not be able to read it.
 */
static int read_image(struct reason *why)
{
    const char *backend = bench.device.backend;
    char path[PATH_MAX];
    int fd, r;

    if (strcmp(backend, "hip") == 0)
        snprintf(path, sizeof(path), "%s/kernels/workloads.hipfb", bench.build);
    else
        snprintf(path, sizeof(path), "%s/kernels/workloads.%s", bench.build,
                 strcmp(backend, "cuda") == 0 ? "ptx" : "so");
    fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(why, "%s", path);
    bench.image_bytes = (size_t)lseek(fd, 0, SEEK_END);
    r = memfd_read(fd, bench.image_bytes, &bench.image, why);
    close(fd);
    return r;
}

/* Uses the programs and kernels of the build folder that holds this program. */
static int set_up(const struct options *options, struct reason *why)
{
    static char self[PATH_MAX];
    char gpuarbd[PATH_MAX];
    int r = 0;

    if (!realpath("/proc/self/exe", self))
        return fail_errno(why, "/proc/self/exe");
    bench.build = dirname(dirname(self));
    snprintf(gpuarbd, sizeof(gpuarbd), "%s/bin/gpuarbd", bench.build);
    bench.deadline_ns = time_after(clock_now(), options->limit_ns);
    if (options->baselines_only)
        snprintf(bench.device.backend, sizeof(bench.device.backend), "%s", options->backend);
    else
        r = daemon_start(gpuarbd, options->backend, why);
    choose_native();
    return r < 0 ? r : read_image(why);
}

/* The file is saved after each row, so that a run that is killed keeps what it has measured. */
static void measure(const struct row *row)
{
    struct reason why;

    bench.row = row->name;
    report_row();
    row->measure();
    if (results_save(&why) < 0)
        report_failure("--json", &why);
}

static int measure_all(const struct options *options, struct reason *why)
{
    int r = results_open(options->json, why);

    if (r < 0)
        return r;
    report_begin();
    for (const struct row *row = rows; !options->rows[0] && row->name; row++)
        measure(row);
    for (char **name = options->rows; *name; name++)
        for (const struct row *row = rows; row->name; row++)
            if (is_called(row, *name))
                measure(row);
    r = results_close(why);
    return r < 0 ? r : report_end(why);
}

int main(int argc, char **argv)
{
    struct options options = { .backend = "auto", .limit_ns = 3600 * SEC };
    struct reason why;
    int r;

    setvbuf(stdout, NULL, _IOLBF, 0);
    if (parse_options(argc, argv, &options, &why) < 0) {
        fprintf(stderr, "gpuarb-bench: %s\n", why.text);
        print_usage(stderr);
        return 2;
    }
    r = set_up(&options, &why);
    if (r == 0)
        r = measure_all(&options, &why);
    pytorch_stop();
    daemon_stop();
    if (r < 0)
        fprintf(stderr, "gpuarb-bench: %s\n", why.text);
    return r < 0;
}
