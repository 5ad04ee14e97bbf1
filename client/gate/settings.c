#include "client/gate/settings.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/debug.h"
#include "base/text.h"
#include "client/gate/cancellation.h"

static struct gate_settings current;

static void read_environment(void)
{
    const char *socket = secure_getenv("GPUARB_SOCKET");

    snprintf(current.socket, sizeof(current.socket), "%s", socket ? socket : "");
    current.strict = secure_getenv(GATE_STRICT_VARIABLE);
    current.swappable = secure_getenv(GATE_SWAPPABLE_VARIABLE);
    current.needs_mps = secure_getenv(GATE_MPS_VARIABLE);
    current.debug = debug_wants("gate");
    if (secure_getenv(COPY_PREFIX ROCR_MASK_VARIABLE) && !getenv(ROCR_MASK_VARIABLE))
        current.lost_limit = ROCR_MASK_VARIABLE;
    if (secure_getenv(COPY_PREFIX MPS_PERCENT_VARIABLE) && !getenv(MPS_PERCENT_VARIABLE))
        current.lost_limit = MPS_PERCENT_VARIABLE;
}

const struct gate_settings *gate_settings(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, read_environment);
    return &current;
}

__attribute__((constructor)) static void read_early(void)
{
    gate_settings();
}

void gate_log(const char *format, ...)
{
    char text[512], line[sizeof(text) + 32];
    int cancel_state = cancellation_defer();
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    snprintf(line, sizeof(line), "gpuarb[%d]: %s\n", getpid(), text_make_plain(text));
    write_to_stderr(line);
    cancellation_restore(cancel_state);
}

void gate_fatal(const struct reason *why)
{
    gate_log("%s", why->text);
    /* exit() would run the driver's teardown from inside one of the driver's own calls. */
    _exit(EXIT_FAILURE);
}

void gate_lacks_control(const struct reason *why)
{
    if (gate_settings()->strict)
        gate_fatal(why);
    gate_log("%s; running unmanaged", why->text);
}
