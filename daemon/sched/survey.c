#include "daemon/sched/survey.h"

#include <stdlib.h>

#include "base/log.h"
#include "daemon/sched/runner.h"
#include "daemon/state/process.h"

#define RETRY_AFTER_NS (10 * SEC)

struct survey_helper {
    struct child child;
    struct surveyor *surveyor;
    unsigned unanswered;
};

static const struct reason helper_died = { "the process that asks NVML has died" };

static void warn_once(struct surveyor *surveyor, const struct reason *why)
{
    if (!surveyor->has_warned)
        log_warning("cannot see unmanaged GPU processes, so a busy one can starve a program that "
                    "has a short time slice: %s",
                    why->text);
    surveyor->has_warned = true;
}

static bool is_managed(struct device *device, uint32_t pid)
{
    list_for_each (runner, &device->runners, struct runner, in_device)
        if ((uint32_t)runner->pid == pid)
            return true;
    return false;
}

/*
 * In a container the driver may report the host's pids. No pid then matches a runner, so unmanaged
 * processes can only be counted. If their use of the GPU is unknown they are assumed to be busy,
 * because that assumption starves no program.
 */
static void take_survey(struct device *device, const struct survey *survey)
{
    unsigned matched = 0, managed = 0, percent = 0;

    list_for_each (runner, &device->runners, struct runner, in_device)
        managed += runner->pid != 0;
    for (unsigned i = 0; i < survey->count; i++) {
        if (is_managed(device, survey->processes[i].pid))
            matched++;
        else
            percent += survey->processes[i].percent;
    }
    arbiter_note_unmanaged(&device->arbiter, survey->count > (matched ? matched : managed),
                           matched && survey->knows_use ? percent : 100);
}

static void release_helper(struct child *child)
{
    struct survey_helper *helper = container_of(child, struct survey_helper, child);

    helper->surveyor->alive--;
    free(helper);
}

void surveys_stop(struct surveyor *surveyor)
{
    struct survey_helper *helper = surveyor->helper;

    if (!helper)
        return;
    surveyor->helper = NULL;
    if (helper->child.poll.data)
        uv_poll_stop(&helper->child.poll);
    child_kill(&helper->child);
}

static void give_up_for_now(struct surveyor *surveyor, const struct reason *why)
{
    warn_once(surveyor, why);
    surveys_stop(surveyor);
    surveyor->due_ns = clock_now() + RETRY_AFTER_NS;
}

static void on_answer(uv_poll_t *poll, int status, int events)
{
    struct survey_helper *helper = container_of(poll, struct survey_helper, child.poll);
    struct surveyor *surveyor = helper->surveyor;
    struct survey survey;
    ssize_t size;

    (void)status;
    (void)events;
    while ((size = packet_receive(helper->child.socket, &survey, sizeof(survey), NULL)) ==
           sizeof(survey)) {
        helper->unanswered--;
        if (survey.result < 0)
            warn_once(surveyor, &survey.why);
        else
            take_survey(&surveyor->daemon->devices[survey.device], &survey);
    }
    if (size != -EAGAIN)
        give_up_for_now(surveyor, &helper_died);
}

static void on_helper_exit(struct child *child, int64_t status, int signal)
{
    struct survey_helper *helper = container_of(child, struct survey_helper, child);

    (void)status;
    (void)signal;
    if (helper == helper->surveyor->helper)
        give_up_for_now(helper->surveyor, &helper_died);
}

static int start_helper(struct surveyor *surveyor, struct reason *why)
{
    struct survey_helper *helper = calloc(1, sizeof(*helper));
    int r;

    if (!helper)
        return fail_no_memory(why);
    helper->child = (struct child){ .exited = on_helper_exit, .release = release_helper };
    helper->surveyor = surveyor;
    surveyor->alive++;
    r = child_spawn(&helper->child, &surveyor->daemon->loop, why);
    if (r < 0)
        return r;
    surveyor->helper = helper;
    r = child_watch(&helper->child, on_answer);
    return r < 0 ? fail(why, r, "cannot hear the process that asks NVML: %s", uv_strerror(r)) : 0;
}

/*
 * An idle device is surveyed only while an unmanaged process is busy, so that the daemon sees the
 * process stop before urgent work next arrives.
 */
static bool needs_survey(const struct device *device)
{
    return arbiter_wants_survey(&device->arbiter) &&
           (device->surveyed_use_ns != device->used_ns || device->arbiter.unmanaged.busy);
}

/* A helper may be stuck in the driver, so it is sent no new order until it has answered. */
static void ask_helper(const struct daemon *daemon, struct survey_helper *helper)
{
    if (helper->unanswered)
        return;
    for (struct device *device = daemon->devices; device < daemon->devices + daemon->device_count;
         device++) {
        struct order order = { ORDER_SURVEY, .device = { .index = device->index } };

        if (!needs_survey(device))
            continue;
        order.device.info = device->info;
        device->surveyed_use_ns = device->used_ns;
        helper->unanswered += packet_send(helper->child.socket, &order, sizeof(order), -1) == 0;
    }
}

int64_t surveys_run(struct surveyor *surveyor)
{
    const struct daemon *daemon = surveyor->daemon;
    bool wanted = false, needed = false;
    struct reason why;
    int64_t now;

    for (size_t i = 0; i < daemon->device_count; i++) {
        wanted |= arbiter_wants_survey(&daemon->devices[i].arbiter);
        needed |= needs_survey(&daemon->devices[i]);
    }
    if (!needed && (wanted || !surveyor->helper))
        return NEVER;
    now = clock_now();
    if (now < surveyor->due_ns)
        return surveyor->due_ns;

    surveyor->due_ns = now + SURVEY_EVERY_NS;
    if (!needed)
        surveys_stop(surveyor);
    else if (surveyor->helper || start_helper(surveyor, &why) == 0)
        ask_helper(daemon, surveyor->helper);
    else
        give_up_for_now(surveyor, &why);
    return surveyor->due_ns;
}
