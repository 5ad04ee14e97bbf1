#include "daemon/sched/survey.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "daemon/sched/runner.h"
#include "daemon/state/device.h"
#include "daemon/state/process.h"

#define RETRY_AFTER_NS (10 * SEC)

struct survey_helper {
    uv_process_t process;
    uv_poll_t poll;
    unsigned open_handles;
    struct surveyor *surveyor;
    int socket;
    unsigned unanswered;
};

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
 * In a container the driver may give the host's pids. None then matches, so unmanaged processes can
 * only be counted. Whenever their use is unknown they are taken to be busy, which starves nobody.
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

static void on_closed(uv_handle_t *handle)
{
    struct survey_helper *helper = handle->data;

    if (--helper->open_handles > 0)
        return;
    helper->surveyor->alive--;
    free(helper);
}

void surveys_stop(struct surveyor *surveyor)
{
    struct survey_helper *helper = surveyor->helper;

    if (!helper)
        return;
    surveyor->helper = NULL;
    if (helper->poll.data)
        uv_close((uv_handle_t *)&helper->poll, on_closed);
    close(helper->socket);
    if (uv_is_active((uv_handle_t *)&helper->process)) /* or its pid is no longer its own */
        uv_process_kill(&helper->process, SIGKILL);
}

static void give_up_for_now(struct surveyor *surveyor, const struct reason *why)
{
    warn_once(surveyor, why);
    surveys_stop(surveyor);
    surveyor->due_ns = clock_now() + RETRY_AFTER_NS;
}

static void on_answer(uv_poll_t *poll, int status, int events)
{
    struct survey_helper *helper = poll->data;
    struct surveyor *surveyor = helper->surveyor;
    struct survey survey;
    ssize_t size;

    (void)status;
    (void)events;
    while ((size = packet_receive(helper->socket, &survey, sizeof(survey), NULL)) ==
           sizeof(survey)) {
        helper->unanswered--;
        if (survey.result < 0)
            warn_once(surveyor, &survey.why);
        else
            take_survey(&surveyor->daemon->devices[survey.device], &survey);
    }
    if (size != -EAGAIN)
        give_up_for_now(surveyor, &(struct reason){ "the process that asks NVML has died" });
}

static void on_helper_exit(uv_process_t *process, int64_t status, int signal)
{
    (void)status;
    (void)signal;
    uv_close((uv_handle_t *)process, on_closed);
}

static int start_helper(struct surveyor *surveyor, struct reason *why)
{
    struct survey_helper *helper = malloc(sizeof(*helper));
    int socket, r;

    if (!helper)
        return fail_no_memory(why);
    *helper =
        (struct survey_helper){ .process.data = helper, .open_handles = 1, .surveyor = surveyor };
    surveyor->alive++;
    socket = process_spawn_worker(&surveyor->daemon->loop, &helper->process, on_helper_exit,
                                  on_closed, why);
    if (socket < 0)
        return socket;
    helper->socket = socket;
    surveyor->helper = helper;
    r = uv_poll_init(&surveyor->daemon->loop, &helper->poll, socket);
    if (r == 0) {
        helper->poll.data = helper;
        helper->open_handles++;
        r = uv_poll_start(&helper->poll, UV_READABLE, on_answer);
    }
    return r < 0 ? fail(why, r, "cannot hear the process that asks NVML: %s", uv_strerror(r)) : 0;
}

/* An idle device is surveyed only to see a busy process stop, before urgent work comes again. */
static bool needs_survey(const struct device *device)
{
    return arbiter_wants_survey(&device->arbiter) &&
           (device->surveyed_use_ns != device->used_ns || device->arbiter.unmanaged.busy);
}

/* A helper that is stuck in the driver is asked nothing more until it has answered. */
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
        helper->unanswered += packet_send(helper->socket, &order, sizeof(order), -1) == 0;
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
