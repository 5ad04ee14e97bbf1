#include "client/common/run_environment.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static struct run_environment current;

static size_t decode_hex(const char *text, unsigned char *bytes, size_t capacity)
{
    static const char digits[] = "0123456789abcdef";
    size_t length = text ? strlen(text) : 0;

    if (length == 0 || length % 2 || length / 2 > capacity || strspn(text, digits) != length)
        return 0;
    for (size_t i = 0; i < length; i++)
        bytes[i / 2] = (unsigned char)(bytes[i / 2] << 4 | (strchr(digits, text[i]) - digits));
    return length / 2;
}

void run_environment_refresh(void)
{
    const char *id = secure_getenv(RUN_ID_VARIABLE), *leader = secure_getenv(RUN_LEADER_VARIABLE);

    current.leader = 0;
    for (; leader && char_is_digit(*leader); leader++) /* strtoul() would need a newer glibc */
        current.leader = 10 * current.leader + (unsigned)(*leader - '0');
    snprintf(current.id, sizeof(current.id), "%s", id ? id : "");
    current.contract_bytes = decode_hex(secure_getenv(GATE_CONTRACT_VARIABLE), current.contract,
                                        sizeof(current.contract));
}

const struct run_environment *run_environment(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, run_environment_refresh);
    return &current;
}

__attribute__((constructor)) static void read_run_early(void)
{
    run_environment();
}
