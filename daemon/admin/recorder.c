#include "daemon/admin/recorder.h"

#include <sys/mman.h>

#include "daemon/state/shares.h"
#include "proto/recording.h"

#define FIRST_PART_NS SEC
#define PART_NS (100 * MSEC)

/* Notes may take a quarter of the memory, and entries have the rest. */
static uint64_t note_budget(const struct recorder *recorder)
{
    return recorder->bytes / 4;
}

static size_t footprint(const struct note *note)
{
    return sizeof(*note) + note->size + (note->account ? sizeof(*note->account) : 0);
}

static void evict_oldest(struct recorder *recorder)
{
    struct recorder_entry *entry = recorder_entry_at(recorder, recorder->evicted++);

    account_of(entry)->evicted++;
    for (struct note **note = entry->notes; note < entry->notes + ENTRY_NOTES; note++) {
        if (*note && --(*note)->uses == 0)
            recorder->note_bytes -= footprint(*note);
        note_unref(*note);
    }
}

void recorder_clear(struct recorder *recorder)
{
    while (recorder->evicted < recorder->recorded)
        evict_oldest(recorder);
    if (recorder->entries)
        munmap(recorder->entries, recorder->capacity * sizeof(struct recorder_entry));
    recorder->entries = NULL;
    recorder->bytes = 0;
}

/* The pages are populated now, because a page fault in the event loop would delay the next job. */
static struct recorder_entry *map_entries(size_t count)
{
    void *entries = mmap(NULL, count * sizeof(struct recorder_entry), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

    return entries == MAP_FAILED ? NULL : entries;
}

bool recorder_is_on(struct daemon *daemon)
{
    struct recorder *recorder = recorder_of(daemon);
    uint64_t bytes = (uint64_t)daemon->config->flight_recorder_bytes;

    if (recorder->bytes != bytes) {
        recorder_clear(recorder);
        recorder->bytes = bytes;
        recorder->capacity = (bytes - note_budget(recorder)) / sizeof(struct recorder_entry);
        if (recorder->capacity)
            recorder->entries = map_entries(recorder->capacity);
    }
    return recorder->entries;
}

static struct note *encode_queue(struct queue *queue)
{
    struct client *client = queue->object.client;
    const struct tenant_standing *standing = &queue->scheduled.tenant->standing;
    Gpuarb__RecordedQueue described = GPUARB__RECORDED_QUEUE__INIT;
    Gpuarb__Note message = GPUARB__NOTE__INIT;
    struct tenant_run *run = client->run, *class_run = queue->class_run;
    Gpuarb__Contract contract, run_contract, class_contract;
    Gpuarb__CuMask mask, run_mask, class_mask;

    terms_describe(&queue->terms, &contract, &mask);
    contract.name = queue->name;
    described.id = queue->object.id;
    described.contract = &contract;
    described.device = queue->device->index;
    described.tenant = client->tenant->name;
    described.tenant_weight = queue->scheduled.tenant->weight;
    described.tenant_cap = queue->scheduled.tenant->cap;
    described.tenant_min = queue->scheduled.tenant->minimum.percent;
    described.tenant_has_own_priorities = standing->has_own_priorities;
    described.tenant_priority = standing->priority;
    described.user = shares_user_of(client->tenant);
    described.user_weight = standing->user ? standing->user->weight : 0;
    if (queue->scheduled.class_minimum && queue->scheduled.class_minimum->percent) {
        described.class_name = client->class_name;
        described.class_min = queue->scheduled.class_minimum->percent;
    }
    described.connection = client->id;
    described.client = client->name;
    described.pid = (uint32_t)client->pid;
    if (run) {
        described.run = run->number;
        described.run_contract = run_describe_contract(run, &run_contract, &run_mask);
    }
    if (class_run && (class_run->contract.cap || class_run->contract.budget_ns)) {
        described.class_run = class_run->number;
        described.class_contract = run_describe_contract(class_run, &class_contract, &class_mask);
    }
    message.queue = &described;
    return note_encode(&message);
}

static struct note *note_of_queue(struct queue *queue)
{
    struct client *client = queue->object.client;
    struct note *note = queue->notes.queue;

    if (note)
        return note_ref(note);
    note = encode_queue(queue);
    if (note)
        note->account =
            record_account_for(&recorder_of(client->daemon)->accounts, client->tenant->name);
    if (note && !note->account) {
        note_unref(note);
        return NULL;
    }
    queue->notes.queue = note;
    return note_ref(note);
}

static struct note *note_of_cus(const struct job *job)
{
    struct recent_notes *recent = &job->queue->notes;
    const struct cu_set *granted = &job->scheduled.grant.cus;
    Gpuarb__Note message = GPUARB__NOTE__INIT;
    Gpuarb__CuMask mask;

    if (!recent->cus || !cu_set_equal(&recent->granted, granted)) {
        recent->granted = *granted;
        message.cus = cu_set_to_message(&recent->granted, &mask);
        note_unref(recent->cus);
        recent->cus = note_encode(&message);
    }
    return note_ref(recent->cus);
}

static struct note *note_of_label(const struct job *job)
{
    Gpuarb__Note message = GPUARB__NOTE__INIT;

    message.label = job->label;
    return job->label ? note_encode(&message) : NULL;
}

/* Makes an entry for the part of the job between job->recorded and progress. */
static struct recorder_entry describe(struct job *job, const struct job_progress *progress)
{
    const struct job_details details = job->queue->runner->ops->describe_job(job);
    const struct arbiter_job *scheduled = &job->scheduled;
    const struct job_progress *before = &job->recorded;
    uint64_t held_by = scheduled->outcome ? scheduled->held_by : scheduled->queue->held_by;
    uint64_t holder_id = progress->held_ns > before->held_ns ? held_by : 0;
    enum outcome so_far = progress->until_ns > scheduled->deadline_ns ? OUTCOME_LATE : OUTCOME_OK;
    struct queue *holder =
        holder_id ? map_get(&job->queue->object.client->daemon->queues, holder_id) : NULL;

    return (struct recorder_entry){
        .notes = {
            [NOTE_HOLDER] = holder ? note_of_queue(holder) : NULL,
            [NOTE_STEPS] = details.steps,
            [NOTE_CUS] = note_of_cus(job),
            [NOTE_AFTER] = details.after,
            [NOTE_LABEL] = note_of_label(job),
        },
        .number = job->number,
        .holder = holder_id,
        .release_ns = MAX(scheduled->release_ns, before->until_ns),
        .grant_ns = MAX(scheduled->grant_ns, before->until_ns),
        .start_ns = MAX(job->span.start_ns, before->until_ns),
        .end_ns = MAX(progress->until_ns, before->until_ns),
        .deadline_ns = scheduled->deadline_ns == NEVER ? 0 : scheduled->deadline_ns,
        .used_ns = progress->used_ns - before->used_ns,
        .longest_ns = scheduled->longest_ns,
        .held_ns = progress->held_ns - before->held_ns,
        .gaps_ns = progress->gaps_ns - before->gaps_ns,
        .launches = details.launches,
        .priority = (int8_t)(scheduled->has_priority ? scheduled->priority
                                                     : scheduled->queue->contract.priority),
        .outcome = (uint8_t)(scheduled->outcome ? scheduled->outcome : so_far),
        .flags = details.flags | (scheduled->has_cus ? JOB_FLAG(OWN_CUS) : 0) |
 (before->until_ns ? JOB_FLAG(CONTINUED) : 0),
    };
}

static void add(struct job *job, uint64_t id, const struct job_progress *progress)
{
    struct daemon *daemon = job->queue->object.client->daemon;
    struct recorder *recorder = recorder_of(daemon);
    struct note *queue = recorder_is_on(daemon) ? note_of_queue(job->queue) : NULL;
    struct recorder_entry *entry;

    if (!queue)
        return;
    if (recorder->recorded - recorder->evicted == recorder->capacity)
        evict_oldest(recorder);
    entry = recorder_entry_at(recorder, recorder->recorded++);
    *entry = describe(job, progress);
    entry->id = id;
    entry->notes[NOTE_QUEUE] = queue;
    queue->account->recorded++;
    for (struct note **note = entry->notes; note < entry->notes + ENTRY_NOTES; note++)
        if (*note && (*note)->uses++ == 0)
            recorder->note_bytes += footprint(*note);
    while (recorder->note_bytes > note_budget(recorder))
        evict_oldest(recorder);
    __builtin_prefetch(entry + 1, 1); /* the next entry left the cache long ago */
    __builtin_prefetch((char *)(entry + 1) + sizeof(*entry) - 1, 1);
}

static void on_job_ended(struct job *job)
{
    const struct arbiter_job *scheduled = &job->scheduled;

    add(job, scheduled->id,
        &(struct job_progress){ job->span.end_ns, scheduled->used_ns, scheduled->held_ns,
                                scheduled->gaps_ns });
}

static void add_part(struct job *job, int64_t until_ns)
{
    const struct arbiter_job *scheduled = &job->scheduled;
    const struct job_progress progress = {
        .until_ns = until_ns,
        .used_ns = scheduled->used_ns,
        .held_ns = scheduled->held_ns + arbiter_held_ns(scheduled->queue, clock_now()),
        .gaps_ns = scheduled->gaps_ns,
    };

    add(job, daemon_new_id(job->queue->object.client->daemon), &progress);
    job->recorded = progress;
}

static void on_request_ended(struct job *job)
{
    add_part(job, job->span.end_ns);
}

/* A gated program may be a single job all its life, so a long job is recorded in parts. */
static void on_job_progressed(struct job *job)
{
    const struct arbiter_job *scheduled = &job->scheduled;
    int64_t now;

    if (!scheduled->started || scheduled->deadline_ns != NEVER)
        return;
    now = clock_now();
    if (now >= (job->recorded.until_ns ? job->recorded.until_ns + PART_NS
                                       : job->span.start_ns + FIRST_PART_NS))
        add_part(job, now);
}

void recorder_init(struct recorder *recorder, struct daemon *daemon)
{
    *recorder =
        (struct recorder){ .observer = { on_job_ended, on_job_progressed, on_request_ended } };
    list_init(&recorder->accounts);
    daemon->observer = &recorder->observer;
}
