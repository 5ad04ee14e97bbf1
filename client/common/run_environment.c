#include "client/common/run_environment.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

static struct run_environment current;

void run_environment_refresh(void)
{
    const char *id = secure_getenv(RUN_ID_VARIABLE), *leader = secure_getenv(RUN_LEADER_VARIABLE);
    const char *terms = secure_getenv(CONTRACT_VARIABLE);

    current.leader = 0;
    for (; leader && char_is_digit(*leader); leader++) /* strtoul() would need a newer glibc */
        current.leader = 10 * current.leader + (unsigned)(*leader - '0');
    snprintf(current.id, sizeof(current.id), "%s", id ? id : "");
    snprintf(current.terms, sizeof(current.terms), "%s", terms ? terms : "");
}

const struct run_environment *run_environment(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, run_environment_refresh);
    return &current;
}

void run_environment_adopt(void)
{
    const char *id = secure_getenv(RUN_ID_VARIABLE);

    if (!run_environment()->id[0] && id && *id)
        run_environment_refresh();
}

__attribute__((constructor)) static void read_run_early(void)
{
    run_environment();
}
