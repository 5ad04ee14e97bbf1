#include "client/lab/scenario/instance.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/spin.h"
#include "client/ctl/checked.h"
#include "client/ctl/command.h"

/* The longest timeout that gpuarbd allows by default. An experiment's kernels may be very long. */
#define TIMEOUT_NS (600 * SEC)

int instance_open_queue(const struct instance *instance, uint32_t flags, bool confined,
                        gpuarb_queue *queue, struct reason *why)
{
    const struct scenario_entry *entry = instance->entry;
    struct gpuarb_cu_mask mask;
    char device[24];
    struct gpuarb_contract contract = GPUARB_INIT(
        gpuarb_contract, .flags = flags, .name = entry->name, .device = device,
        .priority = (int32_t)entry->priority, .cu_mask = confined && entry->confined ? &mask : NULL,
        .timeout_ns = TIMEOUT_NS, .period_ns = entry->period_ns);
    struct gpuarb_granted granted = { .size = sizeof(granted) };
    int r;

    snprintf(device, sizeof(device), "%jd", (intmax_t)instance->context->config->device);
    memcpy(mask.words, entry->cus.words, sizeof(mask.words));
    r = gpuarb_queue_open(instance->client, &contract, queue, &granted);
    if (r == -ERANGE) {
        contract.timeout_ns = 0;
        r = gpuarb_queue_open(instance->client, &contract, queue, &granted);
    }
    if (r == 0 && granted.warning[0] && queue == &instance->queue)
        notice("%s: %s", entry->name, granted.warning);
    return checked(r, why);
}

int64_t instance_time_left(const struct instance *instance)
{
    int64_t deadline_ns = instance->iteration.record.deadline_ns;

    return deadline_ns ? MAX(deadline_ns - clock_now(), 1) : 0;
}

static void add_receipt(struct iteration_record *record, const struct gpuarb_receipt *receipt)
{
    if (!record->grant_ns) {
        record->grant_ns = receipt->grant_ns;
        record->on_device.start_ns = receipt->start_ns;
    }
    record->on_device.end_ns = receipt->end_ns;
    record->held_ns += receipt->held_ns;
    if (receipt->held_ns)
        memcpy(record->held_by, receipt->held_by, sizeof(record->held_by));
}

int instance_await(struct instance *instance, gpuarb_job job, struct span *on_device,
                   struct reason *why)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    int r;

    while ((r = gpuarb_wait(instance->client, job, STOP_CHECK_NS, &receipt)) == -ETIMEDOUT)
        if (barriers_stopped(instance->context->barriers))
            return -ECANCELED;
    if (r < 0)
        return checked(r, why);
    if (receipt.outcome != GPUARB_OK && receipt.outcome != GPUARB_LATE)
        return fail(why, -EIO, "a job ended as %s%s%s", gpuarb_outcome_name(receipt.outcome),
                    receipt.reason[0] ? ": " : "", receipt.reason);
    add_receipt(&instance->iteration.record, &receipt);
    *on_device = (struct span){ receipt.start_ns, receipt.end_ns };
    return 0;
}

int instance_add_step(struct instance *instance, const struct step_record *step, struct reason *why)
{
    struct iteration *iteration = &instance->iteration;

    if (iteration->record.step_count == instance->step_capacity) {
        size_t capacity = MAX(2 * instance->step_capacity, 8);
        struct step_record *steps = reallocarray(iteration->steps, capacity, sizeof(*steps));

        if (!steps)
            return fail_no_memory(why);
        iteration->steps = steps;
        instance->step_capacity = capacity;
    }
    iteration->steps[iteration->record.step_count++] = *step;
    return 0;
}

/* The life cycle of an instance. */

static const struct instance_ops *ops_of(const struct instance *instance)
{
    return instance->entry->work.workload ? &hosted_instance_ops : &plugin_instance_ops;
}

static int sent(int r, struct reason *why)
{
    return r < 0 ? fail(why, r, "cannot pass its results on: %s", strerror(-r)) : 0;
}

static int pin(int64_t core, struct reason *why)
{
    cpu_set_t set;

    if (core < 0)
        return 0;
    CPU_ZERO(&set);
    CPU_SET((size_t)core, &set);
    if (sched_setaffinity(0, sizeof(set), &set) < 0)
        return fail_errno(why, "cannot move to core %jd", (intmax_t)core);
    return 0;
}

static int set_up(struct instance *instance, struct reason *why)
{
    const struct scenario_entry *entry = instance->entry;
    struct instance_message loaded = { MESSAGE_LOADED,
                                       .identity = { .pid = getpid(), .tid = gettid() } };
    const char *title;
    int r = ops_of(instance)->load(instance, &title, why);

    if (r < 0)
        return r;
    snprintf(loaded.identity.title, sizeof(loaded.identity.title), "%s", title);
    r = sent(message_send(instance->message_fd, &loaded), why);
    if (r == 0)
        r = pin(entry->cpu_core, why);
    if (r < 0)
        return r;
    thread_prefer_latency();
    if (!barriers_sleep_until(instance->context->barriers,
                              clock_now() + entry->initialization_delay_ns))
        return -ECANCELED;
    return ops_of(instance)->initialize(instance, why);
}

static int iterate(struct instance *instance, int64_t release_ns, int64_t deadline_ns,
                   struct reason *why)
{
    const struct instance_ops *ops = ops_of(instance);
    struct iteration_record *record = &instance->iteration.record;
    int r;

    if (barriers_stopped(instance->context->barriers))
        return -ECANCELED;
    *record = (struct iteration_record){
        .release_ns = release_ns,
        .deadline_ns = deadline_ns ? release_ns + deadline_ns : 0,
        .whole.start_ns = clock_now(),
    };
    r = ops->begin ? ops->begin(instance, why) : 0;
    for (enum script_phase phase = 0; r == 0 && phase < ITERATION_PHASES; phase++) {
        record->phases[phase].start_ns = clock_now();
        r = ops->perform(instance, phase, why);
        record->phases[phase].end_ns = record->whole.end_ns = clock_now();
    }
    record->cpu_core = sched_getcpu();
    return r == 0 && ops->end ? ops->end(instance, why) : r;
}

static int warm_up(struct instance *instance, struct reason *why)
{
    int r = 0;

    for (int i = 0; r == 0 && i < WARM_UP_ITERATIONS; i++)
        r = iterate(instance, clock_now(), 0, why);
    return r;
}

/* A periodic iteration counts as released on time, even if the previous iteration overran. */
static int run_iterations(struct instance *instance, int64_t start_ns, struct reason *why)
{
    const struct scenario_entry *entry = instance->entry;
    struct run_barriers *barriers = instance->context->barriers;
    int64_t end_ns = entry->max_time_ns ? start_ns + entry->max_time_ns : NEVER;
    int r = 0;

    for (int64_t i = 0; r == 0 && (!entry->max_iterations || i < entry->max_iterations); i++) {
        int64_t due_ns = start_ns + i * entry->period_ns;

        if (i > 0 && MAX(due_ns, clock_now()) >= end_ns)
            break;
        if (!barriers_sleep_until(barriers, due_ns) ||
            (instance->context->config->sync_every_iteration &&
             !barriers_wait(barriers, &barriers->iteration)))
            return -ECANCELED;
        r = iterate(instance, entry->period_ns ? due_ns : clock_now(), entry->deadline_ns, why);
        if (r == 0)
            r = sent(message_send_iteration(instance->message_fd, &instance->iteration), why);
    }
    barrier_leave(&barriers->iteration);
    return r;
}

static int run_to_end(struct instance *instance, struct reason *why)
{
    struct run_barriers *barriers = instance->context->barriers;
    int r = set_up(instance, why);

    if (r == 0 && instance->context->config->do_warmup)
        r = warm_up(instance, why);
    if (r < 0)
        return r;
    if (!barriers_wait(barriers, &barriers->run))
        return -ECANCELED;
    r = run_iterations(instance, clock_now() + instance->entry->release_ns, why);
    /* Cleaning up now would disturb the instances that are still running. */
    if (r == 0)
        barriers_wait(barriers, &barriers->run);
    return r;
}

void instance_run(struct instance *instance)
{
    struct instance_message ended = { .kind = MESSAGE_ENDED };

    ended.end.error = run_to_end(instance, &ended.end.why);
    if (ended.end.error) {
        /* Report now, in case the clean-up crashes. */
        message_send(instance->message_fd, &ended);
        barriers_stop(instance->context->barriers);
    }
    ops_of(instance)->clean_up(instance);
    free(instance->iteration.steps);
    if (!ended.end.error)
        message_send(instance->message_fd, &ended);
}
