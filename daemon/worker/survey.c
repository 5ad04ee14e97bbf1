#include "daemon/worker/survey.h"

#include "base/nvml.h"
#include "daemon/worker/worker.h"

static struct surveyed_process *find_process(struct survey *survey, uint32_t pid)
{
    for (unsigned i = 0; i < survey->count; i++)
        if (survey->processes[i].pid == pid)
            return &survey->processes[i];
    return NULL;
}

static int add_process(void *context, const struct nvml_process *process, struct reason *why)
{
    struct survey *survey = context;

    if (find_process(survey, process->pid))
        return 0;
    if (survey->count == ARRAY_SIZE(survey->processes))
        return fail(why, -E2BIG, "the GPU has more than %u processes", survey->count);
    survey->processes[survey->count++].pid = process->pid;
    return 0;
}

/* NVML also reports processes that have just ended, which are ignored here. */
static bool add_use(struct survey *survey, const char *uuid)
{
    static struct nvml_use uses[4 * SURVEYED_PROCESSES_MAX];
    unsigned count = ARRAY_SIZE(uses);
    struct reason unused;

    if (nvml_read_use(uuid, SURVEY_EVERY_NS, uses, &count, &unused) < 0)
        return false;
    for (unsigned i = 0; i < count; i++) {
        struct surveyed_process *process = find_process(survey, uses[i].pid);

        if (process)
            process->percent = MAX(process->percent, uses[i].compute_percent);
    }
    return true;
}

_Noreturn void survey_serve(struct order *order)
{
    for (int fd;; worker_receive_order(order, &fd)) {
        const char *uuid = order->device.info.uuid;
        struct survey survey = { .device = order->device.index };

        survey.result = nvml_list_processes(uuid, add_process, &survey, &survey.why);
        survey.knows_use = survey.result == 0 && add_use(&survey, uuid);
        worker_send_report(&survey, sizeof(survey), -1);
    }
}
