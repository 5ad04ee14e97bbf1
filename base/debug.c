#include "base/debug.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool debug_wants(const char *word)
{
    const char *rest = secure_getenv("GPUARB_DEBUG");

    while (rest && *rest) {
        size_t length = strcspn(rest, ",");

        if (length == strlen(word) && memcmp(rest, word, length) == 0)
            return true;
        rest += length + (rest[length] == ',');
    }
    return false;
}

void write_to_stderr(const char *text)
{
    sigset_t sigpipe, blocked, pending;

    sigemptyset(&sigpipe);
    sigaddset(&sigpipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe, &blocked);
    sigpending(&pending);
    if (write(STDERR_FILENO, text, strlen(text)) < 0 && errno == EPIPE &&
        !sigismember(&pending, SIGPIPE))
        sigtimedwait(&sigpipe, NULL, &(struct timespec){ 0 });
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
}
