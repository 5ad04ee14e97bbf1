/* gpuarbctl's notices would bury a target's own output. */
#include "client/ctl/command.h"

void notice(const char *format, ...)
{
    (void)format;
}
