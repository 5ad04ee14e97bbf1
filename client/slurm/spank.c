/*
 * Slurm's SPANK plugin. It saves the facts about each job for the daemon, whose rules choose the
 * class, and starts each job step as a gated run. It does nothing on a node that has no gate.
 */
#include <dlfcn.h>
#include <limits.h>
#include <slurm/slurm.h>
#include <slurm/spank.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/common/gate_environment.h"
#include "client/slurm/controller.h"
#include "proto/contract_text.h"
#include "proto/packet.h"

SPANK_PLUGIN(gpuarb, 1)

enum {
    VALUE_BYTES = 128 << 10, /* Linux passes no longer variable to a program */
};

static bool has_priority;
static struct contract from_options;

static int report(int result, const struct reason *why)
{
    if (result < 0)
        slurm_error("gpuarb: %s", why->text);
    return result < 0 ? -1 : 0;
}

static int take_priority(int number, const char *text, int remote)
{
    const struct contract_term *term = &contract_terms[TERM_PRIORITY];
    struct reason why;
    int r = term_parse(term, text, &from_options, &why);

    (void)number;
    (void)remote;
    if (r == 0)
        r = term_check(term, from_options.priority, &why);
    has_priority = r == 0;
    return report(r < 0 ? fail_in(&why, r, "--gpu-priority") : 0, &why);
}

/* sbatch and salloc see only the options that are registered here, and not a table of them. */
int slurm_spank_init(spank_t spank, int count, char **arguments)
{
    static struct spank_option priority = {
        .name = "gpu-priority",
        .arginfo = "N",
        .usage = "priority on a shared GPU, up to that of the job's class",
        .has_arg = 1,
        .cb = take_priority,
    };

    (void)count;
    (void)arguments;
    return spank_option_register(spank, &priority) == ESPANK_SUCCESS ? 0 : -1;
}

/* The gate is installed beside this plugin. */
static bool find_gate(char path[PATH_MAX])
{
    Dl_info self;
    const char *slash = dladdr(&has_priority, &self) ? strrchr(self.dli_fname, '/') : NULL;

    if (slash)
        snprintf(path, PATH_MAX, "%.*s/" GATE_FILE, (int)(slash - self.dli_fname), self.dli_fname);
    return slash && access(path, F_OK) == 0;
}

/* This runs as root, once for each job and node, in an environment that slurmd has made. */
int slurm_spank_job_prolog(spank_t spank, int count, char **arguments)
{
    const char *node = getenv("SLURMD_NODENAME");
    struct slurm_facts facts;
    char gate[PATH_MAX];
    struct reason why;
    uint32_t job;
    int r;

    (void)count;
    (void)arguments;
    if (!find_gate(gate))
        return 0;
    if (!node || spank_get_item(spank, S_JOB_ID, &job) != ESPANK_SUCCESS)
        return report(fail(&why, -EINVAL, "Slurm does not name the job and the node"), &why);
    r = controller_describe_job(job, node, &facts, &why);
    return report(r < 0 ? r : slurm_facts_save(job, &facts, &why), &why);
}

int slurm_spank_job_epilog(spank_t spank, int count, char **arguments)
{
    uint32_t job;

    (void)count;
    (void)arguments;
    if (spank_get_item(spank, S_JOB_ID, &job) == ESPANK_SUCCESS)
        slurm_facts_remove(job);
    return 0;
}

/* Returns "" if the task lacks the variable. The text lasts until the next call. */
static const char *get_variable(spank_t spank, const char *name)
{
    static char value[VALUE_BYTES];

    return spank_getenv(spank, name, value, sizeof(value)) == ESPANK_SUCCESS ? value : "";
}

static int set_variable(spank_t spank, const char *name, const char *value, struct reason *why)
{
    spank_err_t error = spank_setenv(spank, name, value, true);

    return error ? fail(why, -EINVAL, "cannot set $%s: %s", name, spank_strerror(error)) : 0;
}

static int preload(spank_t spank, const char *gate, struct reason *why)
{
    const char *others = get_variable(spank, "LD_PRELOAD");
    char *list;
    int r;

    if (strstr(others, gate))
        return 0;
    if (asprintf(&list, "%s%s%s", others, *others ? ":" : "", gate) < 0)
        return fail_no_memory(why);
    r = set_variable(spank, "LD_PRELOAD", list, why);
    free(list);
    return r;
}

/* The run has the name that Slurm's commands show for the step. */
static void name_run(char name[NAME_MAX_BYTES + 1], uint32_t job, uint32_t step)
{
    if (step == SLURM_BATCH_SCRIPT)
        snprintf(name, NAME_MAX_BYTES + 1, "%u.batch", job);
    else if (step == SLURM_INTERACTIVE_STEP)
        snprintf(name, NAME_MAX_BYTES + 1, "%u.interactive", job);
    else
        snprintf(name, NAME_MAX_BYTES + 1, "%u.%u", job, step);
}

/* A step's tasks are one run, so that holding one rank of a distributed job stalls no other. */
static int enter_run(spank_t spank, struct reason *why)
{
    char id[RUN_ID_LENGTH + 1], text[CONTRACT_TEXT_BYTES];
    struct written_contract written;
    uint32_t job, step;
    int r = contract_text_parse(get_variable(spank, CONTRACT_VARIABLE), &written, why);

    if (r < 0)
        return fail_in(why, r, "$" CONTRACT_VARIABLE);
    if (spank_get_item(spank, S_JOB_ID, &job) || spank_get_item(spank, S_JOB_STEPID, &step))
        return fail(why, -EINVAL, "Slurm does not name the job and the step");
    if (has_priority) {
        written.terms.priority = from_options.priority;
        written.given |= TERM_BIT(TERM_PRIORITY);
    }
    name_run(written.name, job, step);
    contract_text_format(&written, text);
    snprintf(id, sizeof(id), "%016x%016x", job, step);
    spank_unsetenv(spank, RUN_LEADER_VARIABLE);
    r = set_variable(spank, RUN_ID_VARIABLE, id, why);
    return r < 0 ? r : set_variable(spank, CONTRACT_VARIABLE, text, why);
}

/* The socket is named because the submitter's environment may lead to a daemon of that user's. */
int slurm_spank_task_init(spank_t spank, int count, char **arguments)
{
    char gate[PATH_MAX];
    struct reason why;
    int r;

    (void)count;
    (void)arguments;
    if (!find_gate(gate))
        return 0;
    r = enter_run(spank, &why);
    if (r == 0)
        r = set_variable(spank, "GPUARB_SOCKET", SYSTEM_SOCKET, &why);
    return report(r < 0 ? r : preload(spank, gate, &why), &why);
}
