#include "client/ctl/command.h"

#include <assert.h>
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
                        "gpuarbd's socket (default: $GPUARB_SOCKET, yours, then the system's)" },
    [OPTION_JSON] = { "json", NULL, "print the result as JSON" },
    [OPTION_HELP] = { "help", NULL, "print this help" },
    [OPTION_VERSION] = { "version", NULL, "print the version" },
};

struct parser {
    const struct command *const *commands;
    char **rest;
    bool options_ended;
    struct invocation *invocation;
    const char *common[COMMON_OPTIONS];
};

static int unknown(const char *kind, const char *typed, const char *dashes,
                   const struct guess *guess, struct reason *why)
{
    if (guess->best)
        return fail(why, -EINVAL, "unknown %s %s: did you mean %s%s?", kind, text_quote(typed).text,
                    dashes, guess->best);
    return fail(why, -EINVAL, "unknown %s %s", kind, text_quote(typed).text);
}

/* attached is what follows the option's name in its own word: nothing, or "=VALUE". */
static int take_value(struct parser *parser, const struct command_option *option,
                      const char *attached, const char **value, struct reason *why)
{
    if (!option->value) {
        *value = "";
        return *attached ? fail(why, -EINVAL, "--%s takes no value", option->name) : 0;
    }
    if (*value)
        return fail(why, -EINVAL, "--%s is given twice", option->name);
    if (*attached)
        *value = attached + 1;
    else if (*parser->rest && strncmp(*parser->rest, "--", 2) != 0)
        *value = *parser->rest++;
    if (!*value || !**value)
        return fail(why, -EINVAL, "--%s needs a value: %s", option->name, option->value);
    return 0;
}

static int take_repeat(struct parser *parser, const struct command_option *option,
                       const char *attached, struct reason *why)
{
    struct invocation *invocation = parser->invocation;

    if (invocation->repeat_count == REPEATS_MAX)
        return fail(why, -EINVAL, "--%s is given more than %d times", option->name, REPEATS_MAX);
    return take_value(parser, option, attached, &invocation->repeated[invocation->repeat_count++],
                      why);
}

static int take_option(struct parser *parser, const char *word, struct reason *why)
{
    const struct command *command = parser->invocation->command;
    size_t own = command ? command->option_count : 0;
    const char *start = word + strspn(word, "-"), *attached = strchrnul(start, '=');
    char name[64];
    struct guess guess = { .word = name };

    assert(own <= COMMAND_OPTIONS_MAX);
    snprintf(name, sizeof(name), "%.*s", (int)(attached - start), start);
    for (size_t i = 0; i < own + COMMON_OPTIONS; i++) {
        const struct command_option *option =
            i < own ? &command->options[i] : &common_options[i - own];
        const char **value = i < own ? &parser->invocation->values[i] : &parser->common[i - own];

        if (start == word + 2 && strcmp(name, option->name) == 0)
            return option->repeats ? take_repeat(parser, option, attached, why)
                                   : take_value(parser, option, attached, value, why);
        guess_consider(&guess, option->name);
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

    if (!command->operand || (invocation->operand_count && !takes_several(command)))
        return fail(why, -EINVAL, "unexpected argument %s", text_quote(word).text);
    invocation->operands[invocation->operand_count++] = word;
    parser->options_ended |= command->operands == OPERANDS_PROGRAM;
    return 0;
}

static const char *spelt_out(const char *option)
{
    if (strcmp(option, "-h") == 0)
        return "--help";
    return strcmp(option, "-o") == 0 ? "--output" : option;
}

static int take_words(struct parser *parser, struct reason *why)
{
    int r = 0;

    while (r == 0 && *parser->rest) {
        char *word = *parser->rest++;

        if (!parser->options_ended && strcmp(word, "--") == 0)
            parser->options_ended = true;
        else if (!parser->options_ended && word[0] == '-' && word[1])
            r = take_option(parser, spelt_out(word), why);
        else if (!parser->invocation->command)
            r = take_command(parser, word, why);
        else
            r = take_operand(parser, word, why);
    }
    return r;
}

int command_parse(const struct command *const *commands, char **arguments,
                  struct invocation *invocation, struct reason *why)
{
    struct parser parser = { .commands = commands, .rest = arguments, .invocation = invocation };
    int r;

    *invocation = (struct invocation){ .operands = arguments };
    r = take_words(&parser, why);
    arguments[invocation->operand_count] = NULL;
    invocation->operand = arguments[0];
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

    fprintf(out, "%*s%s\n", MAX(21 - width, 1), "", help);
}

static void print_options(const struct command_option *options, size_t count, FILE *out)
{
    for (size_t i = 0; i < count; i++)
        print_entry(out, strcmp(options[i].name, "output") == 0 ? "-o, --" : "--", options[i].name,
                    options[i].value, options[i].help);
}

void print_overview(const struct command *const *commands, FILE *out)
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
    fputs("\n`gpuarbctl COMMAND --help` has more. Exit status: 0 done, 1 failed, 2 usage.\n", out);
}

void print_command_help(const struct command *command, FILE *out)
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
