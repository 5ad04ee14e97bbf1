/* Summarises a plan's steps for the flight recorder. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "daemon/hosted/plan.h"

enum {
    RUNS_MAX = 128,
    KERNEL_NAME_BYTES = 96,
};

static Gpuarb__StepRun describe_step(const struct plan *plan, size_t index)
{
    const struct packed_step *step = &plan->packed->steps[index];
    Gpuarb__StepRun run = GPUARB__STEP_RUN__INIT;

    run.count = 1;
    if (step->kind == OPERATION_LAUNCH) {
        const uint32_t *grid = step->launch.grid, *block = step->launch.block;

        run.kernel = (char *)plan->kernels[index]->name;
        run.size = (uint64_t)grid[0] * grid[1] * grid[2];
        run.threads = block[0] * block[1] * block[2];
        run.sliceable = step->launch.sliceable;
        return run;
    }
    run.size = step->memory.bytes;
    if (step->kind == OPERATION_FILL)
        run.kind = GPUARB__STEP_KIND__STEP_KIND_FILL;
    else if (step->memory.to.in_host)
        run.kind = GPUARB__STEP_KIND__STEP_KIND_DOWNLOAD;
    else if (step->memory.from.in_host)
        run.kind = GPUARB__STEP_KIND__STEP_KIND_UPLOAD;
    else
        run.kind = GPUARB__STEP_KIND__STEP_KIND_COPY;
    return run;
}

static bool continues(const Gpuarb__StepRun *run, const Gpuarb__StepRun *step)
{
    int64_t each_ns = run->took_ns / run->count;

    return run->kind == step->kind && run->kernel == step->kernel && run->size == step->size &&
           run->threads == step->threads && run->sliceable == step->sliceable &&
           llabs(step->took_ns - each_ns) <= each_ns / 8;
}

/*
 * Returns the run to add the step to, or NULL if the step starts a new run. When the table is
 * nearly full, the step is averaged into the last run of its kind.
 */
static Gpuarb__StepRun *run_for(Gpuarb__StepRun *runs, size_t count, const Gpuarb__StepRun *step)
{
    if (count && continues(&runs[count - 1], step))
        return &runs[count - 1];
    if (count < RUNS_MAX - gpuarb__step_kind__descriptor.n_values)
        return NULL;
    for (Gpuarb__StepRun *run = runs + count; run-- > runs;) {
        if (run->kind == step->kind) {
            run->kernel = "";
            run->size = (run->size * run->count + step->size) / (run->count + 1);
            return run;
        }
    }
    return NULL;
}

/* Encodes the steps by run length: similar consecutive steps make one run. */
static struct note *encode_steps(const struct plan *plan, const struct span *times)
{
    Gpuarb__Note message = GPUARB__NOTE__INIT;
    Gpuarb__StepRun runs[RUNS_MAX], *pointers[RUNS_MAX];
    char names[RUNS_MAX][KERNEL_NAME_BYTES];

    for (size_t i = 0; i < plan->packed->step_count; i++) {
        Gpuarb__StepRun step = describe_step(plan, i), *run;

        step.took_ns = times ? MIN(times[i].end_ns - times[i].start_ns, 86400 * SEC) : 0;
        run = run_for(runs, message.n_steps, &step);
        if (run) {
            run->count++;
            run->took_ns += step.took_ns;
        } else {
            runs[message.n_steps++] = step;
        }
    }
    for (size_t i = 0; i < message.n_steps; i++) {
        snprintf(names[i], sizeof(names[i]), "%s", runs[i].kernel);
        runs[i].kernel = text_make_plain(names[i]);
        pointers[i] = &runs[i];
    }
    message.steps = pointers;
    return note_encode(&message);
}

/* Reuses the queue's last note if it is equal, since clients mostly submit the same steps again. */
static struct note *share(struct note *note, struct note **last)
{
    if (note && *last && note->size == (*last)->size &&
        memcmp(note->data, (*last)->data, note->size) == 0) {
        note_unref(note);
    } else {
        note_unref(*last);
        *last = note;
    }
    return note_ref(*last);
}

struct note *plan_note(struct plan *plan, const struct span *times)
{
    if (times)
        return encode_steps(plan, times);
    if (!plan->note)
        plan->note = share(encode_steps(plan, NULL), &plan->queue->notes.steps);
    return note_ref(plan->note);
}
