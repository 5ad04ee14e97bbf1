/* gpuarbd's command line. */
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/server/server.h"
#include "daemon/worker/worker.h"
#include "proto/packet.h"

enum {
    EXIT_USAGE = 2
};

static const char usage[] =
    "Usage: gpuarbd [OPTION]...\n"
    "Arbitrates this machine's GPUs between processes.\n"
    "\n"
    "  --config FILE     read this instead of " SYSTEM_CONFIG "\n"
    "  --socket PATH     listen here\n"
    "  --backend NAME    auto, hip, cuda or cpu; auto takes the CPU only with no GPU\n"
    "  --policy NAME     arbiter; or fifo or off, to compare it with\n"
    "  --check-config    check the configuration and exit\n"
    "  --help, --version\n"
    "\n"
    "Example: gpuarbd --socket /tmp/gpuarb.sock & gpuarbctl --socket /tmp/gpuarb.sock status\n";

struct arguments {
    const char *config, *socket;
    int backend, policy; /* -1 where not given */
    bool check_only;
};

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

static struct arguments parse_arguments(int argc, char **argv)
{
    static const struct option options[] = {
        { "config", required_argument, NULL, 'c' },  { "socket", required_argument, NULL, 's' },
        { "backend", required_argument, NULL, 'b' }, { "policy", required_argument, NULL, 'p' },
        { "check-config", no_argument, NULL, 'n' },  { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'v' },       { 0 },
    };
    struct arguments arguments = { .backend = -1, .policy = -1 };
    int option;

    while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
        switch (option) {
        case 'c':
            arguments.config = optarg;
            break;
        case 's':
            arguments.socket = optarg;
            break;
        case 'b':
            arguments.backend = choose("--backend", backend_choices, optarg);
            break;
        case 'p':
            arguments.policy = choose("--policy", policy_names, optarg);
            break;
        case 'n':
            arguments.check_only = true;
            break;
        case 'h':
        case 'v':
            fputs(option == 'h' ? usage : "gpuarbd " GPUARB_VERSION "\n", stdout);
            exit(EXIT_SUCCESS);
        default:
            exit_usage();
        }
    }
    if (optind < argc) {
        log_error("unexpected argument \"%s\"", argv[optind]);
        exit_usage();
    }
    if (!arguments.config && access(SYSTEM_CONFIG, F_OK) == 0)
        arguments.config = SYSTEM_CONFIG;
    return arguments;
}

static int run(struct config *config, const struct arguments *arguments, struct reason *why)
{
    struct sockaddr_un address;
    int r;

    if (arguments->socket)
        config->socket = arguments->socket;
    r = config->socket ? socket_address(&address, config->socket, why) : 0;
    if (r < 0)
        return r;
    if (arguments->check_only) {
        printf("%s: ok\n", arguments->config ? arguments->config : "the default configuration");
        return 0;
    }
    if (arguments->backend >= 0)
        config->backend = backend_choices[arguments->backend];
    if (arguments->policy >= 0)
        config->policy = (enum policy)arguments->policy;
    log_set_level((enum log_level)config->log_level);
    return server_run(config, why);
}

/* If one were closed, a client's socket could take its number and be sent the log. */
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
    struct arguments arguments;
    struct config config;
    struct reason why;
    int r;

    if (argc == 2 && strcmp(argv[1], WORKER_FLAG) == 0)
        return worker_main();

    fill_standard_descriptors();
    arguments = parse_arguments(argc, argv);
    r = config_load(&config, arguments.config, &why);
    if (r == 0)
        r = run(&config, &arguments, &why);
    if (r < 0)
        log_error("%s", why.text);
    config_free(&config);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
