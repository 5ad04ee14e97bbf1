/* Times `gpuarbctl import` on synthetic profiles of 100 MB and 1 GB, in PyTorch's format. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "tests/bench/rows.h"

enum {
    SMALL_MB = 100,
    LARGE_MB = 1000,
    KERNEL_NAMES = 500,
};

/*
 * Writes the events of one launch: operator, kernel, runtime call and flow arrow. This gives far
 * more kernels per megabyte than most real profiles have.
 */
static void put_launch(FILE *file, unsigned id, uint64_t *random)
{
    unsigned long long us = 4203669604595 + 40ULL * id;
    unsigned stream = 7 + (unsigned)random_below(random, 4);
    unsigned name = (unsigned)random_below(random, KERNEL_NAMES);
    unsigned ns = (unsigned)random_below(random, 1000);

    fprintf(file,
            "  {\n    \"ph\": \"X\", \"cat\": \"cpu_op\", \"name\": \"aten::add\", \"pid\": 91, "
            "\"tid\": 91,\n    \"ts\": %llu.%03u, \"dur\": 18.250,\n    \"args\": {\n      "
            "\"External id\": %u, \"Input Dims\": [[64, 512], [64, 512], []]\n    }\n  },\n",
            us, ns, id);
    fprintf(file,
            "  {\n    \"ph\": \"X\", \"cat\": \"kernel\", \"name\": \"void elementwise_kernel<%u, "
            "Add<float>, Array<char*, 3> >(int, Add<float>, Array<char*, 3>)\", \"pid\": 0, "
            "\"tid\": %u,\n    \"ts\": %llu.%03u, \"dur\": 6.%03u,\n    \"args\": {\n      "
            "\"device\": 0, \"stream\": %u, \"correlation\": %u, \"grid\": [256, 1, 1], "
            "\"block\": [128, 1, 1]\n    }\n  },\n",
            name, stream, us + 12, ns, ns, stream, id);
    fprintf(file,
            "  {\n    \"ph\": \"X\", \"cat\": \"cuda_runtime\", \"name\": \"cudaLaunchKernel\", "
            "\"pid\": 91, \"tid\": 91,\n    \"ts\": %llu.%03u, \"dur\": 5.120,\n    \"args\": {\n"
            "      \"cbid\": 211, \"correlation\": %u\n    }\n  },\n"
            "  {\n    \"ph\": \"s\", \"id\": %u, \"pid\": 91, \"tid\": 91, \"ts\": %llu.%03u,\n"
            "    \"cat\": \"ac2g\", \"name\": \"ac2g\"\n  },\n",
            us + 5, ns, id, id, us + 5, ns);
}

/* Returns the number of kernels. */
static unsigned put_profile(FILE *file, unsigned megabytes)
{
    uint64_t random = 0;
    unsigned kernels = 0;

    fputs("{\n  \"schemaVersion\": 1,\n  \"traceEvents\": [\n", file);
    while (!ferror(file) && (kernels % 1000 || ftello(file) < megabytes * (off_t)1000000)) {
        put_launch(file, ++kernels, &random);
        trial_heartbeat();
    }
    fputs("  { \"name\": \"Record Window End\", \"ph\": \"i\" }\n  ]\n}\n", file);
    return kernels;
}

static int time_import(int profile, const char *trace, struct result *result, struct reason *why)
{
    int64_t began = clock_now();
    char program[PATH_MAX];
    struct rusage usage;
    int status = 0;
    pid_t pid, ended = 0;

    snprintf(program, sizeof(program), "%s/bin/gpuarbctl", bench.build);
    pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (dup2(profile, STDIN_FILENO) == 0 && freopen("/dev/null", "w", stdout))
            execl(program, "gpuarbctl", "import", "-", "-o", trace, (char *)NULL);
        _exit(1);
    }
    while (pid > 0 && (ended = wait4(pid, &status, WNOHANG, &usage)) == 0) {
        sleep_until(clock_now() + MSEC);
        trial_heartbeat();
    }
    if (ended <= 0 || status != 0)
        return fail(why, -ECHILD, "gpuarbctl import failed");
    result->seconds = (double)(clock_now() - began) / SEC;
    result->resident_mib = (double)usage.ru_maxrss / KIB;
    result->cpu_percent = (100.0 * (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                           1e-4 * (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec)) /
                          result->seconds;
    return 0;
}

/* trial->jobs is the size of the profile in megabytes. */
static int measure_import(const struct trial *trial, const struct progress *neighbour,
                          struct result *result, struct reason *why)
{
    char path[PATH_MAX];
    FILE *profile;
    int r;

    (void)neighbour;
    snprintf(path, sizeof(path), "%s/bench/imported.jsonl", bench.build);
    profile = fopen(path, "w+e");
    if (!profile)
        return fail_errno(why, "%s", path);
    unlink(path);
    result->samples = put_profile(profile, trial->jobs);
    if (fseeko(profile, 0, SEEK_SET) < 0 || ferror(profile))
        r = fail(why, -EIO, "cannot write a profile in %s", bench.build);
    else
        r = time_import(fileno(profile), path, result, why);
    fclose(profile);
    unlink(path);
    return r;
}

static double cpu_seconds(struct result result)
{
    return MEASURED(result, seconds) * result.cpu_percent / 100;
}

void measure_import_row(void)
{
    struct result small = trial_run("100 MB", &(struct trial){ measure_import, .jobs = SMALL_MB });
    struct result large = trial_run("1 GB", &(struct trial){ measure_import, .jobs = LARGE_MB });

    report_figure((struct figure){ "1 GB", "time", "s", MEASURED(large, seconds), NAN,
                                   (struct goal){ .at_most = 30, .absolute = true } });
    report_figure((struct figure){ "1 GB", "memory", "MiB", MEASURED(large, resident_mib), NAN,
                                   (struct goal){ .at_most = 300, .absolute = true } });
    report_figure((struct figure){ "1 GB, CPU", "over 100 MB", "s", cpu_seconds(large),
                                   cpu_seconds(small), (struct goal){ .at_most = 13 } });
}
