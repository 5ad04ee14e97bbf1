/* The commands that client/lab adds to gpuarbctl. */
#pragma once

#include "client/ctl/command.h"

extern const struct command record_command;
extern const struct command import_command;
extern const struct command replay_command;
extern const struct command report_command;
extern const struct command explain_command;
extern const struct command scenario_command;
