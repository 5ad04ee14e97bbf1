/* A CPU module that takes down the process that loads it. */
#include <signal.h>

__attribute__((constructor)) static void crash(void)
{
    raise(SIGKILL);
}
