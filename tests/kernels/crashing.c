/* A CPU module that kills the process that loads it. */
#include <signal.h>
#include <stdlib.h>

__attribute__((constructor)) static void crash(void)
{
    if (!getenv("STANDIN_TWINS")) /* the stand-in for HSA tries every module in the folder */
        raise(SIGKILL);
}
