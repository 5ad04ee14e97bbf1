/* `gpuarbctl run` sets up the environment for the gate, and then executes the program. */
#include <limits.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/text.h"
#include "client/common/run_environment.h"
#include "client/ctl/gate_path.h"
#include "client/ctl/platform.h"
#include "proto/limits.h"
#include "proto/packet.h"

enum {
    OPTION_NAME,
    OPTION_CLASS,
    OPTION_STRICT,
    OPTION_SWAPPABLE,
    OPTION_FIRST_TERM,
};

#define OPTION_COUNT (OPTION_FIRST_TERM + CONTRACT_OPTIONS_MAX)
_Static_assert(OPTION_COUNT <= COMMAND_OPTIONS_MAX, "raise COMMAND_OPTIONS_MAX");

/* The exit statuses that a shell gives for these failures. */
enum {
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
};

static struct command_option options[OPTION_COUNT] = {
    [OPTION_NAME] = { "name", "NAME",
                      "its name in status (default: the name of the program or Python script)" },
    [OPTION_CLASS] = { "class", "NAME",
                       "use this class of settings from the daemon's configuration" },
    [OPTION_STRICT] = { "strict", NULL, "exit at its first launch if gpuarb cannot schedule it" },
    [OPTION_SWAPPABLE] = { "swappable", NULL,
                           "let its GPU memory be moved to the host (CUDA only)" },
};

/* The options that `run` refuses are not in its help. It still parses them, to say why. */
__attribute__((constructor)) static void take_contract_options(void)
{
    memcpy(options + OPTION_FIRST_TERM, contract_options, sizeof(contract_options));
    for (size_t i = 0; i < CONTRACT_OPTIONS_MAX; i++)
        if (contract_option_not_under_gate(i))
            options[OPTION_FIRST_TERM + i].help = NULL;
}

static int set_variable(const char *name, const char *value, struct reason *why)
{
    if ((value ? setenv(name, value, true) : unsetenv(name)) < 0)
        return fail_errno(why, "cannot set $%s", name);
    return 0;
}

static int set_flag(const char *name, bool set, struct reason *why)
{
    return set_variable(name, set ? "1" : NULL, why);
}

/* Appends to a colon-separated variable, so that the existing entries keep their precedence. */
static int add_to_list(const char *name, const char *item, struct reason *why)
{
    const char *list = getenv(name);
    char *longer;
    int r;

    if (!list || !*list)
        return set_variable(name, item, why);
    if (asprintf(&longer, "%s:%s", list, item) < 0)
        return fail_no_memory(why);
    r = set_variable(name, longer, why);
    free(longer);
    return r;
}

/*
 * A space would split a path in $LD_PRELOAD, so the folder of such a path goes in $LD_LIBRARY_PATH.
 */
static int preload_gate(struct reason *why)
{
    const char *preloaded = getenv("LD_PRELOAD");
    char path[PATH_MAX];
    int r;

    if (preloaded && strstr(preloaded, GATE_FILE))
        return 0;
    r = gate_path(GATE_FILE, path, why);
    if (r < 0)
        return r;
    if (strpbrk(path, ":;"))
        return fail(why, -EINVAL, "a library cannot be preloaded from a path with : or ; in it: %s",
                    path);
    if (!strchr(path, ' '))
        return add_to_list("LD_PRELOAD", path, why);
    *strrchr(path, '/') = '\0';
    r = add_to_list("LD_LIBRARY_PATH", path, why);
    return r < 0 ? r : add_to_list("LD_PRELOAD", GATE_FILE, why);
}

/* Passes an absolute path, because the program may change directory before it connects. */
static int pass_socket(const char *socket, struct reason *why)
{
    char folder[PATH_MAX], path[2 * PATH_MAX];
    struct sockaddr_un address;
    int r;

    if (!socket)
        socket = getenv("GPUARB_SOCKET");
    if (!socket || !*socket)
        return 0;
    if (socket[0] != '/' && getcwd(folder, sizeof(folder)))
        snprintf(path, sizeof(path), "%s/%s", folder, socket);
    else
        snprintf(path, sizeof(path), "%s", socket);
    r = socket_address(&address, path, why);
    return r < 0 ? r : set_variable("GPUARB_SOCKET", path, why);
}

/* From now on, this process's own connections belong to the run too. */
static int pass_contract(struct written_contract *written, const struct parsed_contract *parsed,
                         struct reason *why)
{
    char text[CONTRACT_TEXT_BYTES];
    int r;

    written->terms = parsed->terms;
    for_each_term (term)
        written->given |= parsed->given[term->id] ? TERM_BIT(term->id) : 0;
    contract_text_format(written, text);
    r = set_variable(CONTRACT_VARIABLE, text, why);
    run_environment_refresh();
    return r;
}

static int pass_new_run_id(struct reason *why)
{
    uint8_t id[RUN_ID_LENGTH / 2];
    char hex[RUN_ID_LENGTH + 1], leader[16];
    int r;

    if (getentropy(id, sizeof(id)) < 0)
        return fail_errno(why, "cannot make an id for the run");
    for (size_t i = 0; i < sizeof(id); i++)
        snprintf(hex + 2 * i, 3, "%02x", id[i]);
    snprintf(leader, sizeof(leader), "%d", getpid());
    r = set_variable(RUN_LEADER_VARIABLE, leader, why);
    return r < 0 ? r : set_variable(RUN_ID_VARIABLE, hex, why);
}

/*
 * A limit binds all of a run's descendants, so a run inside a limited run stays a part of it, and
 * takes over the terms that a run's processes share. Any other run gets an id of its own.
 */
static int enter_run(struct parsed_contract *parsed, struct written_contract *written,
                     struct reason *why)
{
    struct written_contract outer = { 0 };
    struct reason unused; /* the outer run's programs report what is wrong with its terms */

    if (run_environment()->id[0])
        contract_text_parse(run_environment()->terms, &outer, &unused);
    if (!outer.terms.cap && !outer.terms.memory_bytes)
        return pass_new_run_id(why);
    for_each_term (term) {
        if (term->shared && parsed->given[term->id])
            return fail(
                why, -EPERM,
                "--%s: an outer `gpuarbctl run` has --cap or --memory, so this command shares that "
                "run's terms; start it outside that run, or change that run with `gpuarbctl set`",
                term->option.name);
        written->given |= term->shared ? outer.given & TERM_BIT(term->id) : 0;
    }
    contract_copy_shared(&parsed->terms, &outer.terms);
    return 0;
}

/* Returns the queue's default name: the program's, or the script's for `python train.py`. */
static const char *usual_name(char *const *words)
{
    const char *program = basename(words[0]);

    if (strncmp(program, "python", strlen("python")) != 0)
        return program;
    for (char *const *word = words + 1; *word && strcmp(*word, "-c") != 0; word++)
        if (**word != '-')
            return basename(*word);
    return program;
}

static int read_name(const struct invocation *invocation, size_t option, const char *otherwise,
                     char name[NAME_MAX_BYTES + 1], struct reason *why)
{
    const char *given = invocation->values[option];

    if (given && (strlen(given) > NAME_MAX_BYTES || !text_is_plain(given)))
        return fail(why, -EINVAL, "--%s: give at most %d bytes of plain text", options[option].name,
                    NAME_MAX_BYTES);
    snprintf(name, NAME_MAX_BYTES + 1, "%s", given ? given : otherwise);
    text_make_plain(name);
    return 0;
}

static int read_contract(const struct invocation *invocation, struct parsed_contract *parsed,
                         struct written_contract *written, struct reason *why)
{
    int r = contract_parse(invocation->values + OPTION_FIRST_TERM, parsed, why);

    if (r < 0)
        return r;
    for_each_term (term)
        if (term->not_under_gate && term_get(term, &parsed->terms))
            return fail(why, -ENOTSUP, "--%s: %s", term->option.name, term->not_under_gate);
    r = read_name(invocation, OPTION_NAME, usual_name(invocation->operands), written->name, why);
    return r < 0 ? r : read_name(invocation, OPTION_CLASS, "", written->class_name, why);
}

static int run(const struct invocation *invocation, struct reason *why)
{
    struct parsed_contract parsed;
    struct written_contract written = { 0 };
    int r;

    if (read_contract(invocation, &parsed, &written, why) < 0)
        return EXIT_USAGE;
    if (invocation->json)
        notice("run ignores --json; to pass it to the program, put it after the program's name");
    if (invocation->values[OPTION_SWAPPABLE] &&
        platform_check_swapping(invocation->socket, why) < 0)
        return EXIT_FAILURE;
    platform_leave_outer_run();
    platform_set_priority(parsed.terms.priority);
    /* Confining may open a queue in the run, and then puts the CUs that it got in the contract. */
    if (enter_run(&parsed, &written, why) < 0 || pass_contract(&written, &parsed, why) < 0 ||
        platform_confine(&parsed, invocation->socket, why) < 0 ||
        pass_contract(&written, &parsed, why) < 0 ||
        platform_hold_cus(&parsed, invocation->socket, why) < 0 ||
        pass_socket(invocation->socket, why) < 0 ||
        set_flag(GATE_SWAPPABLE_VARIABLE, invocation->values[OPTION_SWAPPABLE], why) < 0 ||
        set_flag(GATE_STRICT_VARIABLE, invocation->values[OPTION_STRICT], why) < 0 ||
        preload_gate(why) < 0)
        return EXIT_FAILURE;

    execvp(invocation->operand, invocation->operands);
    r = fail_errno(why, "cannot run %s", text_quote(invocation->operand).text);
    return r == -ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}

const struct command run_command = {
    .name = "run",
    .operand = "COMMAND",
    .operands = OPERANDS_PROGRAM,
    .summary = "run an unmodified CUDA or HIP program with a priority or with limits",
    .options = options,
    .option_count = OPTION_COUNT,
    .examples = "  gpuarbctl run --priority -10 -- python3 train.py\n"
                "  gpuarbctl run --deadline 50ms -- python3 serve.py\n"
                "  gpuarbctl run --cap 50 --memory 16GiB -- python3 train.py\n"
                "  gpuarbctl run --period 25ms -- ./camera\n",
    .run = run,
};
