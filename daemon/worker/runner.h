/* The worker's main loop: it takes the daemon's commands, launches work and polls for its end. */
#pragma once

_Noreturn void runner_run(void);
