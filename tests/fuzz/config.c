#include <unistd.h>

#include "daemon/config/config.h"
#include "tests/fuzz/fuzz.h"

/*
 * Matches a client against the rules, since cgroup patterns are parsed only when they are matched.
 */
static void judge(const struct rules *rules)
{
    static char cgroups[] = "/system.slice/slurmstepd.scope/job_42/step_0\n/\n";
    struct peer_identity identity = { { .uid = 5, .gid = 5 }, -1, true, .cgroups = cgroups };
    struct reason why = { "" };
    struct rule_match match;

    if (accepted(rules_match(rules, &identity, &match, &why), &why))
        require(*match.tenant && rules_of_tenant(rules, match.tenant), "it has no tenant");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input_file file = input_file(data, size);
    struct reason why = { "" };
    struct config config;

    if (accepted(config_load(&config, file.path, &why), &why))
        judge(&config.rules);
    config_free(&config);
    close(file.fd);
    return 0;
}
