#include "client/common/lease_client.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memfd.h"
#include "base/spin.h"
#include "client/common/socket_guard.h"
#include "core/pacing/pacer.h"
#include "proto/packet.h"
#include "proto/varint.h"

/* Field numbers in gpuarb.proto. */
enum {
    REQUEST_RENEW = 20,
    RENEW_QUEUE = 1,
};

static void use_page(struct lease_client *client, struct lease_page *page)
{
    *client = (struct lease_client){
        .page = page, .socket = -1, .ended = true, .unstoppable_ns = UNMEASURED
    };
    pthread_mutex_init(&client->lock, NULL);
    atomic_store(&page->layout, LEASE_LAYOUT);
}

static int map_pages(struct lease_client *client, size_t count, struct reason *why)
{
    int fd = memfd_of_size("gpuarb-lease", count * sizeof(*client->page), why), r;
    void *pages;

    if (fd < 0)
        return fd;
    r = memfd_map(fd, count * sizeof(*client->page), &pages, why);
    if (r < 0) {
        close(fd);
        return r;
    }
    use_page(client, pages);
    return fd;
}

static void unmap_pages(struct lease_client *client, size_t count)
{
    if (client->page)
        munmap(client->page, count * sizeof(*client->page));
    client->page = NULL;
}

int lease_client_init(struct lease_client *client, struct reason *why)
{
    return map_pages(client, 1, why);
}

void lease_client_free(struct lease_client *client)
{
    unmap_pages(client, 1);
}

int lease_client_init_array(struct lease_client *first, struct reason *why)
{
    return map_pages(first, LEASE_PAGES_MAX, why);
}

/* The page's first record sends a kick, at which the daemon reads extra_pages. */
void lease_client_add_page(struct lease_client *first, unsigned index, struct lease_client *added)
{
    use_page(added, first->page + index);
    added->socket = first->socket;
    added->socket_identity = first->socket_identity;
    added->queue = first->queue;
    added->clock_offset_ns = first->clock_offset_ns;
    added->busy_poll = first->busy_poll;
    atomic_store(&added->page->daemon_asleep, 1);
    atomic_store(&first->page->extra_pages, index);
}

void lease_client_free_array(struct lease_client *first)
{
    unmap_pages(first, LEASE_PAGES_MAX);
}

/* Writing to the daemon. Every static function that takes a client needs its lock. */

/* Wakes the daemon with a Renew request. If the socket is full, the next heartbeat tries again. */
static void kick(struct lease_client *client)
{
    uint8_t renew[2 * VARINT_BYTES_MAX], packet[sizeof(renew) + VARINT_BYTES_MAX];
    size_t size = (size_t)(put_field(renew, RENEW_QUEUE, WIRE_VARINT, client->queue) - renew);
    uint8_t *end = put_bytes(packet, REQUEST_RENEW, renew, size);
    int r = -EPIPE;

    if (!client->orphaned && socket_guard_holds(client->socket, client->socket_identity))
        r = packet_send(client->socket, packet, (size_t)(end - packet), -1);
    if (r == -EAGAIN || r == -ENOBUFS || r == -ENOMEM)
        atomic_store(&client->page->wants_heartbeat, 1);
    else if (r < 0)
        client->orphaned = true;
}

static void heartbeat(struct lease_client *client)
{
    atomic_fetch_add(&client->page->runner_heartbeats, 1); /* before the flag is read */
    if (lease_take_flag(&client->page->wants_heartbeat))
        kick(client);
}

static unsigned unread(const struct lease_client *client)
{
    return client->written - atomic_load(&client->page->read);
}

/* Room is always kept for the newest job's start and for each job's end. */
static bool has_room(const struct lease_client *client, unsigned records)
{
    return unread(client) + client->unended + 1 + records <= LEASE_RECORDS;
}

static void write_record(struct lease_client *client, const struct lease_record *record)
{
    struct lease_page *page = client->page;

    if (unread(client) == 0 && !client->lapsed)
        client->heard_ns = 0;
    lease_words_store(page->records[client->written % LEASE_RECORDS], record, sizeof(*record));
    atomic_store(&page->written, ++client->written); /* before the flag is read */
}

static void append(struct lease_client *client, const struct lease_record *record)
{
    write_record(client, record);
    if (!client->defers_kicks && lease_take_flag(&client->page->daemon_asleep))
        kick(client);
}

static int64_t daemon_time(const struct lease_client *client, int64_t instant)
{
    return instant && instant != NEVER ? instant + client->clock_offset_ns : instant;
}

/* Reading from the daemon */

static void to_our_time(const struct lease_client *client, struct lease_grant *grant)
{
    int64_t *instants[] = { &grant->gap_opened_ns, &grant->gap_ends_ns, &grant->deadline_ns };

    for (size_t i = 0; i < ARRAY_SIZE(instants); i++)
        if (*instants[i] && *instants[i] != NEVER)
            *instants[i] -= client->clock_offset_ns;
}

/*
 * Copies the daemon's grant state if it has changed. The daemon may be stopped in the middle of a
 * write, so this never retries, and the last complete copy stays in force.
 */
static void read_grant_state(struct lease_client *client)
{
    struct lease_page *page = client->page;
    unsigned seqcount = atomic_load(&page->seqcount);
    struct grant_state grant_state;

    if (seqcount == client->seqcount || seqcount % 2)
        return;
    lease_words_load(&grant_state, page->grant_state, sizeof(grant_state));
    if (atomic_load(&page->seqcount) != seqcount)
        return;
    to_our_time(client, &grant_state.grant);
    to_our_time(client, &grant_state.pregrant);
    client->grant_state = grant_state;
    client->seqcount = seqcount;
}

/*
 * Whether the daemon is gone or its heartbeats have stopped. Call this only while it should be
 * sending them: when it has a job of ours, or records to read.
 */
static bool is_unmanaged(struct lease_client *client, int64_t now)
{
    uint64_t heartbeats = atomic_load(&client->page->daemon_heartbeats);

    if (heartbeats != client->daemon_heartbeats || !client->heard_ns)
        client->heard_ns = now;
    client->daemon_heartbeats = heartbeats;
    client->lapsed = now - client->heard_ns > LEASE_LAPSE_NS;
    return client->lapsed || client->orphaned;
}

static bool daemon_knows_job(const struct lease_client *client)
{
    return client->grant_state.job == client->job;
}

static bool is_over(const struct lease_client *client)
{
    return client->ended || (daemon_knows_job(client) && client->grant_state.outcome);
}

static bool lets_start(const struct lease_client *client, const struct grant *grant, int64_t now)
{
    return client->paced ? grant->go : pacer_admits_unstoppable(grant, client->unstoppable_ns, now);
}

/* Jobs */

static bool may_start_pregranted(const struct lease_client *client, const struct lease_terms *terms,
                                 int64_t now)
{
    struct grant pregrant;

    lease_grant_decode(&pregrant, &client->grant_state.pregrant);
    if ((terms->flags & LEASE_OWN_PRIORITY) && terms->priority != pregrant.rank.priority)
        return false;
    if ((terms->flags & LEASE_DEADLINE_AT) && terms->deadline_ns <= daemon_time(client, now))
        return false; /* the daemon may have to skip the job */
    return lets_start(client, &pregrant, now);
}

static unsigned label_records(const char *label)
{
    const size_t part = sizeof((struct lease_record){ 0 }.label);

    return label ? (unsigned)((strlen(label) + part - 1) / part) : 0;
}

static void write_label(struct lease_client *client, const struct lease_terms *terms)
{
    for (unsigned i = 0, count = label_records(terms->label); i < count; i++) {
        struct lease_record record = { .kind = LEASE_LABEL, .job = terms->job, .label = "" };
        const char *part = terms->label + i * sizeof(record.label);

        memcpy(record.label, part, strnlen(part, sizeof(record.label)));
        write_record(client, &record);
    }
}

static void release(struct lease_client *client, const struct lease_terms *terms, int64_t now)
{
    write_label(client, terms);
    read_grant_state(client);
    client->job = terms->job;
    client->unended++;
    client->ended = client->awaits_grant = false;
    client->paced = terms->flags & LEASE_PACED;
    client->started = client->pregranted = may_start_pregranted(client, terms, now);
    append(client,
           &(struct lease_record){
               .kind = LEASE_RELEASED,
               .flags = terms->flags | (client->pregranted ? LEASE_PREGRANTED : 0),
               .job = terms->job,
               .released = { daemon_time(client, now), terms->deadline_ns, terms->priority },
           });
}

int lease_client_begin(struct lease_client *client, const struct lease_terms *terms, int64_t now)
{
    bool room;

    pthread_mutex_lock(&client->lock);
    room = has_room(client, 2 + label_records(terms->label));
    if (room)
        release(client, terms, now);
    else
        heartbeat(client);
    pthread_mutex_unlock(&client->lock);
    return room ? 0 : -EAGAIN;
}

static void report_use(struct lease_client *client, uint64_t job, struct usage *usage)
{
    bool held = job == client->job && daemon_knows_job(client) && !client->grant_state.grant.go;
    bool drained = usage->drained && held && client->drained_seqcount != client->seqcount;

    if (usage->used_ns || usage->wanted_ns || drained) {
        if (!has_room(client, 1))
            return;
        append(client, &(struct lease_record){
                           .kind = LEASE_USED,
                           .flags = drained ? LEASE_DRAINED : 0,
                           .job = job,
                           .used = { daemon_time(client, usage->began_ns),
                                     daemon_time(client, usage->until_ns), usage->used_ns,
                                     usage->longest_ns, usage->wanted_ns },
                       });
    }
    if (drained)
        client->drained_seqcount = client->seqcount;
    if (usage->wanted_ns && job == client->job) {
        client->awaits_grant = true;
        client->spent_grant = client->grant_state.grants;
    }
    *usage = (struct usage){ 0 };
}

void lease_client_used(struct lease_client *client, uint64_t job, struct usage *usage)
{
    pthread_mutex_lock(&client->lock);
    report_use(client, job, usage);
    pthread_mutex_unlock(&client->lock);
}

static enum lease_verdict verdict_for(struct lease_client *client, const struct grant *grant,
                                      int64_t now)
{
    if (is_over(client))
        return LEASE_OVER;
    if (is_unmanaged(client, now))
        return LEASE_UNMANAGED;
    client->awaits_grant &= client->grant_state.grants == client->spent_grant;
    if (client->awaits_grant || !(daemon_knows_job(client) || client->pregranted))
        return LEASE_HOLD;
    if (client->started && !client->paced)
        return LEASE_GO;
    return lets_start(client, grant, now) ? LEASE_GO : LEASE_HOLD;
}

static void lift_limits(struct grant *grant)
{
    grant->contested = false;
    grant->allowance_ns = grant->report_ns = grant->budget_ns = NEVER;
    grant->gap = (struct gap){ .ends_ns = NEVER };
}

static void start(struct lease_client *client, int64_t now)
{
    client->started = true;
    append(client, &(struct lease_record){ .kind = LEASE_STARTED,
                                           .job = client->job,
                                           .started = { daemon_time(client, now) } });
}

static void take_view(struct lease_client *client, struct lease_view *view, int64_t now)
{
    read_grant_state(client);
    view->job = client->job;
    view->heard = daemon_knows_job(client);
    view->seqcount = client->seqcount;
    lease_grant_decode(&view->grant,
                       view->heard ? &client->grant_state.grant : &client->grant_state.pregrant);
    view->verdict = verdict_for(client, &view->grant, now);
    view->grant.go = view->verdict != LEASE_HOLD;
    if (view->verdict == LEASE_UNMANAGED || view->verdict == LEASE_OVER)
        lift_limits(&view->grant);
}

bool lease_client_peek(struct lease_client *client, struct lease_view *view, int64_t now)
{
    bool started;

    pthread_mutex_lock(&client->lock);
    take_view(client, view, now);
    started = client->started;
    pthread_mutex_unlock(&client->lock);
    return started;
}

void lease_client_check(struct lease_client *client, struct lease_view *view, int64_t now)
{
    pthread_mutex_lock(&client->lock);
    heartbeat(client);
    take_view(client, view, now);

    /*
     * A grant may have come and gone without our seeing it. The daemon then waits to hear that the
     * job has drained before it lets a peer run.
     */
    if (!client->started && view->verdict == LEASE_HOLD)
        report_use(client, client->job, &(struct usage){ .drained = true });
    else if (!client->started && view->verdict != LEASE_OVER)
        start(client, now);
    pthread_mutex_unlock(&client->lock);
}

static bool is_stale(struct lease_page *page, const struct lease_view *view, unsigned *seqcount)
{
    *seqcount = atomic_load(&page->seqcount);
    return *seqcount != view->seqcount && *seqcount % 2 == 0;
}

/*
 * Spins for the daemon's first answer about a job, which comes soon. Only a busy_poll queue also
 * spins while it is held.
 */
void lease_client_wait(struct lease_client *client, const struct lease_view *view, int64_t until)
{
    static _Thread_local struct spinner spinner;
    struct lease_page *page = client->page;
    int64_t now = clock_now(), spin_until = now, heartbeat_ns = now + LEASE_HEARTBEAT_NS;
    unsigned seqcount;

    if (client->busy_poll || !view->heard)
        spin_until = MIN(until, now + (client->busy_poll ? LEASE_HEARTBEAT_NS : SPIN_WINDOW_NS));
    until = MIN(until, heartbeat_ns);
    while (now < spin_until && spinner_pause(&spinner, now)) {
        if (is_stale(page, view, &seqcount))
            return;
        now = clock_now();
    }
    atomic_store(&page->runner_asleep, 1); /* before the seqcount is read */
    if (is_stale(page, view, &seqcount))
        return;
    futex_wait(&page->seqcount, seqcount, until);
    if (clock_now() >= heartbeat_ns)
        lease_client_is_orphaned(client);
}

void lease_client_end(struct lease_client *client, uint64_t job, enum outcome outcome,
                      int64_t start_ns, int64_t end_ns)
{
    pthread_mutex_lock(&client->lock);
    client->unended--;
    client->ended |= job == client->job;
    if (start_ns)
        client->unstoppable_ns = pacer_unstoppable_cost(client->unstoppable_ns, end_ns - start_ns);
    append(client,
           &(struct lease_record){
               .kind = LEASE_ENDED,
               .job = job,
               .ended = { daemon_time(client, start_ns), daemon_time(client, end_ns), outcome },
           });
    pthread_mutex_unlock(&client->lock);
}

static void append_optional(struct lease_client *client, struct lease_record *record)
{
    pthread_mutex_lock(&client->lock);
    record->job = client->job;
    if (has_room(client, 1))
        append(client, record);
    pthread_mutex_unlock(&client->lock);
}

void lease_client_next_request(struct lease_client *client, int64_t previous_end_ns,
                               int64_t release_ns)
{
    append_optional(client, &(struct lease_record){
                                .kind = LEASE_NEXT_REQUEST,
                                .next_request = { daemon_time(client, previous_end_ns),
                                                  daemon_time(client, release_ns) },
                            });
}

void lease_client_stalled(struct lease_client *client, int64_t since_ns, int64_t now)
{
    append_optional(client,
                    &(struct lease_record){
                        .kind = LEASE_STALLED,
                        .stalled = { daemon_time(client, since_ns), daemon_time(client, now) },
                    });
}

int64_t lease_client_escape(const struct lease_client *client)
{
    int64_t escape_ns = (int64_t)atomic_load(&client->page->escape_ns);

    return escape_ns ? escape_ns - client->clock_offset_ns : 0;
}

void lease_client_add_gaps(struct lease_client *client, int64_t gaps_ns)
{
    atomic_fetch_add_explicit(&client->page->gaps_ns, (uint64_t)gaps_ns, memory_order_relaxed);
}

int64_t lease_client_unread_use(struct lease_client *client)
{
    int64_t used_ns = 0;

    pthread_mutex_lock(&client->lock);
    for (unsigned left = MIN(unread(client), LEASE_RECORDS); left; left--) {
        struct lease_record record;

        lease_words_load(&record, client->page->records[(client->written - left) % LEASE_RECORDS],
                         sizeof(record));
        if (record.kind == LEASE_USED)
            used_ns += record.used.used_ns;
        else if (record.kind == LEASE_OWED)
            used_ns += record.owed.used_ns;
    }
    pthread_mutex_unlock(&client->lock);
    return used_ns;
}

void lease_client_owe(struct lease_client *client, int64_t used_ns)
{
    if (lease_client_wants(client, LEASE_OWED))
        append_optional(client, &(struct lease_record){ .kind = LEASE_OWED, .owed = { used_ns } });
}

uint32_t lease_client_preemptions(struct lease_client *client)
{
    uint32_t preemptions;

    pthread_mutex_lock(&client->lock);
    read_grant_state(client);
    preemptions = client->grant_state.preemptions;
    pthread_mutex_unlock(&client->lock);
    return preemptions;
}

void lease_client_flush(struct lease_client *client)
{
    struct lease_page *page = client->page;

    if (atomic_load(&page->written) == atomic_load(&page->read) ||
        !lease_take_flag(&page->daemon_asleep))
        return;
    pthread_mutex_lock(&client->lock);
    kick(client);
    pthread_mutex_unlock(&client->lock);
}

void lease_client_heartbeat(struct lease_client *client)
{
    pthread_mutex_lock(&client->lock);
    heartbeat(client);
    pthread_mutex_unlock(&client->lock);
}

bool lease_client_is_orphaned(struct lease_client *client)
{
    struct pollfd watched = { .fd = client->socket, .events = POLLRDHUP };
    bool orphaned =
        !socket_guard_holds(client->socket, client->socket_identity) || poll(&watched, 1, 0) > 0;

    pthread_mutex_lock(&client->lock);
    orphaned = client->orphaned |= orphaned;
    pthread_mutex_unlock(&client->lock);
    return orphaned;
}

bool lease_client_has_hung_up(struct lease_client *client)
{
    bool orphaned;

    pthread_mutex_lock(&client->lock);
    orphaned = client->orphaned;
    pthread_mutex_unlock(&client->lock);
    return orphaned;
}

bool lease_client_is_unmanaged(struct lease_client *client, int64_t now)
{
    bool unmanaged;

    pthread_mutex_lock(&client->lock);
    read_grant_state(client);
    unmanaged = unread(client) || !is_over(client) ? is_unmanaged(client, now) : client->orphaned;
    pthread_mutex_unlock(&client->lock);
    return unmanaged;
}

bool lease_client_is_in_force(struct lease_client *client, int64_t now)
{
    bool in_force;

    pthread_mutex_lock(&client->lock);
    read_grant_state(client);
    in_force = !is_over(client) && !is_unmanaged(client, now);
    pthread_mutex_unlock(&client->lock);
    return in_force;
}

/* Counters for `gpuarbctl status` */

void lease_client_count(struct lease_client *client, enum launch_kind kind)
{
    atomic_fetch_add_explicit(&client->page->launches[kind], 1, memory_order_relaxed);
}

/* When the table is full, its last entry counts all the remaining entry points. */
void lease_client_count_unpaced(struct lease_client *client, const char *entry_point,
                                uint64_t calls)
{
    struct lease_page *page = client->page;
    char name[LEASE_NAME_BYTES];
    size_t i;

    pthread_mutex_lock(&client->lock);
    for (i = 0; i < LEASE_UNPACED_MAX - 1; i++) {
        lease_words_load(name, page->unpaced[i].name, sizeof(name));
        if (!*name || strncmp(name, entry_point, sizeof(name) - 1) == 0)
            break;
    }
    memset(name, 0, sizeof(name));
    snprintf(name, sizeof(name), "%s", i < LEASE_UNPACED_MAX - 1 ? entry_point : "others");
    lease_words_store(page->unpaced[i].name, name, sizeof(name));
    atomic_fetch_add(&page->unpaced[i].calls, calls);
    pthread_mutex_unlock(&client->lock);
}

void lease_client_warn(struct lease_client *client, const char *text)
{
    char warning[LEASE_TEXT_BYTES] = { 0 };

    snprintf(warning, sizeof(warning), "%s", text);
    lease_words_store(client->page->warning, warning, sizeof(warning));
}
