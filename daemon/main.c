/* gpuarbd's command line. */
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/server.h"
#include "daemon/worker/worker.h"
#include "proto/ungated.h"

#pragma weak gpuarb_stub_stay_out

enum {
    EXIT_USAGE = 2
};

static const char usage[] =
    "Usage: gpuarbd [OPTIONS]\n"
    "       gpuarbd --check-config [FILE]\n"
    "\n"
    "  Arbitrate this machine's GPUs between processes\n"
    "\n"
    "Options:\n"
    "  --config FILE      Read this instead of " SYSTEM_CONFIG "\n"
    "  --socket PATH      Listen here\n"
    "  --backend NAME     auto, hip, cuda or cpu; auto takes the CPU only with no GPU\n"
    "  --policy NAME      One of:" POLICY_WORDS "\n"
    "  --check-config     Check FILE, or else the configuration, and exit\n"
    "  --help             Show this help\n"
    "  --version          Show the version\n";

static const char usage_end[] =
    "\n"
    "Signals:\n"
    "  SIGHUP             Read the configuration again; after a mistake, keep the old one\n"
    "  SIGTERM            Refuse new jobs, and stop when the accepted ones have ended\n"
    "  SIGINT             Stop at once, as on a second SIGTERM\n"
    "\n"
    "Examples:\n"
    "  gpuarbd --socket /tmp/gpuarb.sock --backend cpu\n"
    "  gpuarbd --check-config gpuarbd.json\n";

struct daemon_arguments {
    struct settings_flags flags;
    bool check_only;
};

static void print_help(void)
{
    printf("%s\nPolicies:\n", usage);
    for (const struct policy *const *policy = policy_table; *policy; policy++)
        printf("  %-18s %s\n", (*policy)->name, (*policy)->description);
    fputs(usage_end, stdout);
}

static _Noreturn void exit_usage(void)
{
    fputs("Try 'gpuarbd --help'.\n", stderr);
    exit(EXIT_USAGE);
}

static int choose(const char *flag, const char *const *choices, const char *word)
{
    for (int i = 0; choices[i]; i++)
        if (strcmp(word, choices[i]) == 0)
            return i;
    log_error("%s cannot be \"%s\"", flag, word);
    exit_usage();
}

static struct daemon_arguments parse_arguments(int argc, char **argv)
{
    static const struct option options[] = {
        { "config", required_argument, NULL, 'c' },  { "socket", required_argument, NULL, 's' },
        { "backend", required_argument, NULL, 'b' }, { "policy", required_argument, NULL, 'p' },
        { "check-config", no_argument, NULL, 'n' },  { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'v' },       { 0 },
    };
    struct daemon_arguments arguments = { .flags = { .backend = -1, .policy = -1 } };
    int option;

    while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
        switch (option) {
        case 'c':
            arguments.flags.config = optarg;
            break;
        case 's':
            arguments.flags.socket = optarg;
            break;
        case 'b':
            arguments.flags.backend = choose("--backend", backend_choices, optarg);
            break;
        case 'p':
            arguments.flags.policy = choose("--policy", policy_names, optarg);
            break;
        case 'n':
            arguments.check_only = true;
            break;
        case 'h':
            print_help();
            exit(EXIT_SUCCESS);
        case 'v':
            puts("gpuarbd " GPUARB_VERSION);
            exit(EXIT_SUCCESS);
        default:
            exit_usage();
        }
    }
    if (optind < argc && arguments.check_only && !arguments.flags.config)
        arguments.flags.config = argv[optind++];
    if (optind < argc) {
        log_error("unexpected argument \"%s\"", argv[optind]);
        exit_usage();
    }
    return arguments;
}

/*
 * If descriptor 0, 1 or 2 were closed, a client's socket could get that number and be sent the log.
 */
static void fill_standard_descriptors(void)
{
    int fd;

    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

int main(int argc, char **argv)
{
    struct daemon_arguments arguments;
    struct settings settings;
    struct reason why;
    int r;

    if (gpuarb_stub_stay_out)
        gpuarb_stub_stay_out();
    if (argc == 2 && strcmp(argv[1], WORKER_FLAG) == 0)
        return worker_main();

    fill_standard_descriptors();
    arguments = parse_arguments(argc, argv);
    r = settings_load(&settings, &arguments.flags, &why);
    if (r == 0 && arguments.check_only) {
        printf("%s: ok\n", settings_source(&settings));
    } else if (r == 0) {
        signal(SIGPIPE, SIG_IGN);
        signal(SIGXFSZ, SIG_IGN); /* a limit on the size of files is then like a full disk */
        r = log_start_writer(&why);
        if (r == 0)
            r = server_run(&settings, argv, &why);
    }
    settings_free(&settings);
    if (r < 0)
        log_error("%s", why.text);
    log_stop_writer();
    return r < 0 ? EXIT_FAILURE : r;
}
