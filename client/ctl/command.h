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
    const char *value; /* what help calls its value; NULL if it takes none */
    const char *help;
    bool repeats; /* its values are in invocation.repeated; a command has one such at most */
};

struct invocation {
    const struct command *command;
    const char *socket; /* NULL: the usual places */
    bool json;
    bool help;
    bool version;
    const char *operand; /* the first */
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
    OPERANDS_PROGRAM, /* a command line: from its first word on, nothing is our option */
};

struct command {
    const char *name;
    const char *operand; /* what help calls it; NULL if it takes none */
    enum operands operands;
    const char *summary;
    const struct command_option *options;
    size_t option_count;
    const char *examples;

    /* Returns the exit status. Whatever it leaves in why is printed if that is not 0. */
    int (*run)(const struct invocation *invocation, struct reason *why);
};

/* The lists of commands end with NULL. The operands are gathered at the front of arguments. */
int command_parse(const struct command *const *commands, char **arguments,
                  struct invocation *invocation, struct reason *why);
void print_overview(const struct command *const *commands, FILE *out);
void print_command_help(const struct command *command, FILE *out);

/* Reads the named option's value as a time above 0. Leaves *ns alone if text is NULL. */
int option_time(const char *name, const char *text, int64_t *ns, struct reason *why);

/* Writes "gpuarbctl: ..." on standard error, as plain text. */
PRINTF_LIKE(1, 2) void notice(const char *format, ...);

extern const struct command status_command;
extern const struct command set_command;
extern const struct command pause_command;
extern const struct command resume_command;
extern const struct command cancel_command;
extern const struct command replay_command;
extern const struct command doctor_command;
extern const struct command run_command;
extern const struct command record_command;
extern const struct command import_command;
extern const struct command report_command;
extern const struct command explain_command;
extern const struct command top_command;
extern const struct command metrics_command;
extern const struct command scenario_command;
extern const struct command reload_command;
