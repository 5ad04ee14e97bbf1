#include "daemon/admin/recorder.h"

#include "proto/recording.h"

/* These limits keep the time that one reply holds up the event loop to microseconds. */
enum {
    REPLY_JOBS = 256,
    REPLY_NOTE_BYTES = 16 << 10,
    REPLY_ENTRIES_SCANNED = 1024,
};

struct recording_reply {
    const struct client *client;
    Gpuarb__Recording recording;
    int64_t rows[REPLY_JOBS][COLUMNS];
    size_t job_count;
    ProtobufCBinaryData notes[REPLY_JOBS * ENTRY_NOTES];
    size_t note_bytes;
};

static bool may_see(const struct client *client, const struct record_account *account)
{
    return client->administers || client->cursor.account == account;
}

static int64_t place_of(struct recording_reply *reply, struct note *note)
{
    uint64_t serial = recorder_of(reply->client->daemon)->replies;

    if (!note)
        return 0;
    if (note->account && !may_see(reply->client, note->account))
        return NOTE_WITHHELD;
    if (note->reply != serial) {
        reply->notes[reply->recording.n_notes++] = (ProtobufCBinaryData){ note->size, note->data };
        reply->note_bytes += note->size;
        note->reply = serial;
        note->place = (int64_t)reply->recording.n_notes;
    }
    return note->place;
}

static void add_row(struct recording_reply *reply, const struct recorder_entry *entry)
{
    int64_t *row = reply->rows[reply->job_count++];

    row[COLUMN(ID)] = (int64_t)entry->id;
    row[COLUMN(NUMBER)] = (int64_t)entry->number;
    row[COLUMN(OUTCOME)] = entry->outcome;
    row[COLUMN(FLAGS)] = entry->flags;
    row[COLUMN(PRIORITY)] = (int64_t)entry->priority;
    row[COLUMN(RELEASE_NS)] = entry->release_ns;
    row[COLUMN(GRANT_NS)] = entry->grant_ns;
    row[COLUMN(START_NS)] = entry->start_ns;
    row[COLUMN(END_NS)] = entry->end_ns;
    row[COLUMN(DEADLINE_NS)] = entry->deadline_ns;
    row[COLUMN(USED_NS)] = entry->used_ns;
    row[COLUMN(LONGEST_NS)] = entry->longest_ns;
    row[COLUMN(HELD_NS)] = entry->held_ns;
    row[COLUMN(HOLDER_ID)] = entry->notes[NOTE_HOLDER] ? 0 : (int64_t)entry->holder;
    row[COLUMN(LAUNCHES)] = entry->launches;
    row[COLUMN(GAPS_NS)] = entry->gaps_ns;
    for (int i = 0; i <= NOTE_AFTER; i++)
        row[COLUMN(QUEUE) + i] = place_of(reply, entry->notes[i]);
    row[COLUMN(LABEL)] = place_of(reply, entry->notes[NOTE_LABEL]);
}

static int begin_reading(struct client *client, int64_t last_ns, struct reason *why)
{
    struct recorder *recorder = recorder_of(client->daemon);
    struct record_account *account = record_account_for(&recorder->accounts, client->tenant->name);
    int64_t now = clock_now();

    if (!account)
        return fail_no_memory(why);
    if (last_ns > 0)
        client->cursor = (struct record_cursor){ account, now - MIN(last_ns, now),
                                                 recorder->evicted, account->evicted };
    else
        client->cursor =
            (struct record_cursor){ account, 0, recorder->recorded, account->recorded };
    return 0;
}

/* Moves the cursor past evicted entries. Returns how many of those the client could have read. */
static uint64_t catch_up(struct client *client)
{
    const struct recorder *recorder = recorder_of(client->daemon);
    struct record_cursor *cursor = &client->cursor;
    uint64_t missed;

    if (cursor->next >= recorder->evicted)
        return 0;
    missed = client->administers ? recorder->evicted - cursor->next
                                 : cursor->account->evicted - cursor->own_passed;
    cursor->next = recorder->evicted;
    cursor->own_passed = cursor->account->evicted;
    return missed;
}

static int64_t last_seen(const struct recorder_entry *entry)
{
    return MAX(entry->end_ns, entry->release_ns + entry->held_ns);
}

static void read_on(struct client *client, struct recording_reply *reply)
{
    const struct recorder *recorder = recorder_of(client->daemon);
    struct record_cursor *cursor = &client->cursor;
    uint64_t end = MIN(recorder->recorded, cursor->next + REPLY_ENTRIES_SCANNED);

    while (cursor->next < end && reply->job_count < REPLY_JOBS &&
           reply->note_bytes < REPLY_NOTE_BYTES) {
        const struct recorder_entry *entry = recorder_entry_at(recorder, cursor->next++);

        cursor->own_passed += account_of(entry) == cursor->account;
        if (last_seen(entry) >= cursor->since_ns)
            cursor->since_ns = 0; /* all later entries are recent enough too */
        if (!cursor->since_ns && may_see(client, account_of(entry)))
            add_row(reply, entry);
    }
}

/*
 * The earliest release of a pending job that the client may see, ignoring recorded parts of jobs.
 */
static int64_t oldest_pending(const struct client *client)
{
    int64_t oldest_ns = clock_now();
    struct queue *queue;

    for (size_t cursor = 0; (queue = map_next(&client->daemon->queues, &cursor));) {
        const struct job *first =
            queue->pending ? list_first(&queue->scheduled.jobs, struct job, scheduled.in_queue)
                           : NULL;

        if (first && client_oversees(client, queue->object.client->tenant))
            oldest_ns = MIN(oldest_ns, MAX(first->scheduled.release_ns, first->recorded.until_ns));
    }
    return oldest_ns;
}

int reading_handle_request(struct request *request)
{
    const Gpuarb__ReadRecord *asked = request->message->read_record;
    struct client *client = request->client;
    struct recorder *recorder = recorder_of(client->daemon);
    struct recording_reply reply = { .client = client, .recording = GPUARB__RECORDING__INIT };
    int r;

    if (!recorder_is_on(client->daemon))
        return fail(&request->why, -ENOTSUP,
                    "the flight recorder is off: see \"flight_recorder\" in gpuarbd's config");
    r = client->cursor.account ? 0 : begin_reading(client, asked->last_ns, &request->why);
    if (r < 0)
        return r;
    recorder->replies++;
    reply.recording.dropped = catch_up(client);
    if (recorder->evicted && recorder->evicted < recorder->recorded)
        reply.recording.kept_ns =
            clock_now() - last_seen(recorder_entry_at(recorder, recorder->evicted));
    read_on(client, &reply);
    reply.recording.read = client->cursor.next;
    reply.recording.recorded = recorder->recorded;
    if (asked->pending && reply.job_count)
        reply.recording.pending_since_ns = oldest_pending(client);
    reply.recording.columns = COLUMNS;
    reply.recording.jobs = reply.rows[0];
    reply.recording.n_jobs = reply.job_count * COLUMNS;
    reply.recording.notes = reply.notes;
    client_send(client, REPLY(request->tag, RECORDING, .recording = &reply.recording));
    return 0;
}
