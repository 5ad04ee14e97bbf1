/* The runner's loop: obey the daemon's commands, collect finished work, launch more. */
#pragma once

_Noreturn void runner_run(void);
