#include "client/ctl/command.h"

#include <assert.h>
#include <getopt.h>
#include <stdarg.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"

enum {
    OPTION_SOCKET,
    OPTION_JSON,
    OPTION_HELP,
    OPTION_VERSION,
    COMMON_OPTIONS,
};

static const struct command_option common_options[COMMON_OPTIONS] = {
    [OPTION_SOCKET] = { "socket", "PATH",
                        "the daemon's socket (default: $GPUARB_SOCKET, else your own daemon's or "
                        "the system's)" },
    [OPTION_JSON] = { "json", NULL,
                      "print the result as JSON (run has no result, and ignores this)" },
    [OPTION_HELP] = { "help", NULL, "print this help" },
    [OPTION_VERSION] = { "version", NULL, "print the version" },
};

struct parser {
    const struct command *const *commands;
    struct invocation *invocation;
    /* the common options, then the command's, then zeros */
    struct option options[COMMON_OPTIONS + COMMAND_OPTIONS_MAX + 1];
    const char *common[COMMON_OPTIONS]; /* the values of the common options */
};

static int unknown(const char *kind, const char *typed, const char *dashes,
                   const struct guess *guess, struct reason *why)
{
    if (guess->best)
        return fail(why, -EINVAL, "unknown %s %s: did you mean %s%s?", kind, text_quote(typed).text,
                    dashes, guess->best);
    return fail(why, -EINVAL, "unknown %s %s", kind, text_quote(typed).text);
}

static void list_options(struct option *list, const struct command_option *options, size_t count)
{
    assert(count <= COMMAND_OPTIONS_MAX);
    for (size_t i = 0; i < count; i++)
        list[i] = (struct option){ .name = options[i].name,
                                   .has_arg = options[i].value ? required_argument : no_argument };
}

/* Stores an option's value. code is what getopt_long() returned for the option. */
static int take_value(struct invocation *invocation, const struct command_option *option, int code,
                      const char **value, struct reason *why)
{
    if (code == '?')
        return fail(why, -EINVAL, "--%s takes no value", option->name);
    if (option->value && *value)
        return fail(why, -EINVAL, "--%s is given twice", option->name);
    if (option->value && (code == ':' || !*optarg))
        return fail(why, -EINVAL, "--%s needs a value: %s", option->name, option->value);
    if (option->repeats && invocation->repeat_count == REPEATS_MAX)
        return fail(why, -EINVAL, "--%s is given more than %d times", option->name, REPEATS_MAX);
    if (option->repeats)
        invocation->repeated[invocation->repeat_count++] = optarg;
    else
        *value = option->value ? optarg : "";
    return 0;
}

/*
 * Looks the option up by the word that was typed. getopt_long() also accepts abbreviations, which
 * we refuse because a later option could make them ambiguous.
 */
static int take_option(struct parser *parser, const char *word, int code, struct reason *why)
{
    struct invocation *invocation = parser->invocation;
    const char *start = word + strspn(word, "-");
    char name[64];
    struct guess guess = { .word = name };

    snprintf(name, sizeof(name), "%.*s", (int)strcspn(start, "="), start);
    for (size_t i = 0; parser->options[i].name; i++) {
        guess_consider(&guess, parser->options[i].name);
        if (start != word + 2 || strcmp(name, parser->options[i].name) != 0)
            continue;
        if (i < COMMON_OPTIONS)
            return take_value(invocation, &common_options[i], code, &parser->common[i], why);
        i -= COMMON_OPTIONS;
        return take_value(invocation, &invocation->command->options[i], code,
                          &invocation->values[i], why);
    }
    return unknown("option", word, "--", &guess, why);
}

static int take_command(struct parser *parser, const char *word, struct reason *why)
{
    struct guess guess = { .word = word };

    if (strcmp(word, "help") == 0) {
        parser->common[OPTION_HELP] = "";
        return 0;
    }
    for (const struct command *const *command = parser->commands; *command; command++) {
        if (strcmp(word, (*command)->name) == 0) {
            parser->invocation->command = *command;
            list_options(parser->options + COMMON_OPTIONS, (*command)->options,
                         (*command)->option_count);
            return 0;
        }
        guess_consider(&guess, (*command)->name);
    }
    return unknown("command", word, "", &guess, why);
}

static bool takes_several(const struct command *command)
{
    return command->operands == OPERANDS_SEVERAL || command->operands == OPERANDS_PROGRAM;
}

static int take_operand(struct parser *parser, char *word, struct reason *why)
{
    struct invocation *invocation = parser->invocation;
    const struct command *command = invocation->command;

    if (!command)
        return take_command(parser, word, why);
    if (!command->operand || (invocation->operand_count && !takes_several(command)))
        return fail(why, -EINVAL, "unexpected argument %s", text_quote(word).text);
    invocation->operands[invocation->operand_count++] = word;
    return 0;
}

static const char *spelt_out(const char *option)
{
    if (strcmp(option, "-h") == 0)
        return "--help";
    return strcmp(option, "-o") == 0 ? "--output" : option;
}

static int take_words(struct parser *parser, int argc, char **argv, struct reason *why)
{
    const struct invocation *invocation = parser->invocation;
    int r = 0;

    /* Our options end at "--", or at the name of a program to run. */
    while (r == 0 &&
           !(invocation->operand_count && invocation->command->operands == OPERANDS_PROGRAM)) {
        int first = optind;
        /* "-" has operands returned in order, as code 1. ":" leaves the messages to us. */
        int code = getopt_long(argc, argv, "-:ho:", parser->options, NULL);

        if (code == -1)
            break;
        /* In `--socket --json` the value is missing, although getopt_long() took the next word. */
        if (optind == first + 2 && strncmp(optarg, "--", 2) == 0)
            code = ':';
        r = code == 1 ? take_operand(parser, optarg, why)
                      : take_option(parser, spelt_out(argv[first]), code, why);
    }
    while (r == 0 && optind < argc)
        r = take_operand(parser, argv[optind++], why);
    return r;
}

int command_parse(const struct command *const *commands, int argc, char **argv,
                  struct invocation *invocation, struct reason *why)
{
    struct parser parser = { .commands = commands, .invocation = invocation };
    int r;

    *invocation = (struct invocation){ .operands = argv };
    list_options(parser.options, common_options, COMMON_OPTIONS);
    r = take_words(&parser, argc, argv, why);
    argv[invocation->operand_count] = NULL;
    invocation->operand = argv[0];
    invocation->socket = parser.common[OPTION_SOCKET];
    invocation->json = parser.common[OPTION_JSON];
    invocation->help = parser.common[OPTION_HELP];
    invocation->version = parser.common[OPTION_VERSION];
    if (r < 0 || invocation->help || invocation->version || !invocation->command)
        return r;
    if (invocation->command->operand && !invocation->operand &&
        invocation->command->operands != OPERANDS_OPTIONAL)
        return fail(why, -EINVAL, "%s needs a %s", invocation->command->name,
                    invocation->command->operand);
    return 0;
}

static void print_entry(FILE *out, const char *dashes, const char *name, const char *value,
                        const char *help)
{
    int width = fprintf(out, "  %s%s %s", dashes, name, value ? value : "");

    /* help2man needs two spaces to tell an option from its description. */
    fprintf(out, "%*s%s\n", MAX(21 - width, 2), "", help);
}

static void print_options(const struct command_option *options, size_t count, FILE *out)
{
    for (size_t i = 0; i < count && options[i].name; i++)
        if (options[i].help)
            print_entry(out, strcmp(options[i].name, "output") == 0 ? "-o, --" : "--",
                        options[i].name, options[i].value, options[i].help);
}

void command_print_overview(const struct command *const *commands, FILE *out)
{
    fputs("Usage: gpuarbctl COMMAND [OPTIONS]\n\nCommands:\n", out);
    for (const struct command *const *command = commands; *command; command++)
        print_entry(out, "", (*command)->name, (*command)->operand, (*command)->summary);
    fputs("\nOptions:\n", out);
    print_options(common_options, COMMON_OPTIONS, out);
    fputs("\nExamples:\n", out);
    for (const struct command *const *command = commands; *command; command++)
        if ((*command)->examples)
            fprintf(out, "%.*s\n", (int)strcspn((*command)->examples, "\n"), (*command)->examples);
    fputs("\n`gpuarbctl COMMAND --help` lists a command's options.\nThe exit status is 0 for "
          "success, 1 for failure and 2 for a wrong command line.\n",
          out);
}

void command_print_help(const struct command *command, FILE *out)
{
    fprintf(out, "Usage: gpuarbctl %s", command->name);
    if (command->operands == OPERANDS_PROGRAM)
        fprintf(out, " [OPTIONS] -- %s...", command->operand);
    else if (command->operands == OPERANDS_OPTIONAL)
        fprintf(out, " [%s] [OPTIONS]", command->operand);
    else if (command->operand)
        fprintf(out, " %s%s [OPTIONS]", command->operand, takes_several(command) ? "..." : "");
    else
        fputs(" [OPTIONS]", out);
    fprintf(out, "\n\n  %s\n\nOptions:\n", command->summary);
    print_options(command->options, command->option_count, out);
    print_options(common_options, COMMON_OPTIONS, out);
    if (command->examples)
        fprintf(out, "\nExamples:\n%s", command->examples);
}

int option_time(const char *name, const char *text, int64_t *ns, struct reason *why)
{
    if (!text)
        return 0;
    if (parse_duration(text, ns, why) < 0)
        return fail_in(why, -EINVAL, "--%s", name);
    return *ns > 0 ? 0 : fail(why, -EINVAL, "--%s takes a time above 0", name);
}

void notice(const char *format, ...)
{
    char text[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    fflush(stdout);
    fprintf(stderr, "gpuarbctl: %s\n", text_make_plain(text));
}
