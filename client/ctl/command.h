/* A command of gpuarbctl describes itself; command.c parses its arguments and writes its help. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/reason.h"

enum {
    EXIT_USAGE = 2,
    COMMAND_OPTIONS_MAX = 32,
    REPEATS_MAX = 256,
};

struct command_option {
    const char *name;  /* without the dashes; "output" can also be typed as -o */
    const char *value; /* the value's name in --help; NULL if the option takes no value */
    const char *help;  /* NULL leaves the option out of --help */
    bool repeats;      /* values go to invocation.repeated; at most one option per command */
};

struct invocation {
    const struct command *command;
    const char *socket; /* NULL: search the default paths */
    bool json;
    bool help;
    bool version;
    const char *operand; /* the first operand, or NULL */
    char **operands;     /* ends with NULL */
    size_t operand_count;
    const char *values[COMMAND_OPTIONS_MAX]; /* for the command's options, in order; NULL: absent */
    const char *repeated[REPEATS_MAX];
    size_t repeat_count;
};

enum operands {
    OPERANDS_ONE,
    OPERANDS_OPTIONAL,
    OPERANDS_SEVERAL,
    OPERANDS_PROGRAM, /* a program and its arguments, which are not parsed as our options */
};

struct command {
    const char *name;
    const char *operand; /* the operand's name in --help; NULL if the command takes none */
    enum operands operands;
    const char *summary;
    const struct command_option *options;
    size_t option_count; /* an option with no name ends the list early */
    const char *examples;

    /* Returns the exit status. If the status is not 0, main() prints the text in why. */
    int (*run)(const struct invocation *invocation, struct reason *why);
};

/*
 * commands ends with NULL. The operands are gathered at the front of argv, which is overwritten.
 * Call this only once, because it uses the global state of getopt_long().
 */
int command_parse(const struct command *const *commands, int argc, char **argv,
                  struct invocation *invocation, struct reason *why);
void command_print_overview(const struct command *const *commands, FILE *out);
void command_print_help(const struct command *command, FILE *out);

/* Reads the named option's value as a time above 0. Leaves *ns alone if text is NULL. */
int option_time(const char *name, const char *text, int64_t *ns, struct reason *why);

/* Writes "gpuarbctl: ..." on standard error, as plain text. */
PRINTF_LIKE(1, 2) void notice(const char *format, ...);

extern const struct command status_command;
extern const struct command set_command;
extern const struct command pause_command;
extern const struct command resume_command;
extern const struct command cancel_command;
extern const struct command evict_command;
extern const struct command doctor_command;
extern const struct command run_command;
extern const struct command top_command;
extern const struct command metrics_command;
extern const struct command usage_command;
extern const struct command cdi_command;
extern const struct command reload_command;
extern const struct command restart_command;
