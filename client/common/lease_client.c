#include "client/common/lease_client.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memfd.h"
#include "base/spin.h"
#include "client/common/varint.h"
#include "core/pacing/pacer.h"
#include "proto/packet.h"

/* Field numbers in gpuarb.proto. */
enum {
    REQUEST_RENEW = 20,
    RENEW_QUEUE = 1,
};

int lessee_init(struct lessee *lessee, struct reason *why)
{
    int fd = memfd_of_size("gpuarb-lease", sizeof(*lessee->page), why), r;
    void *page;

    if (fd < 0)
        return fd;
    r = memfd_map(fd, sizeof(*lessee->page), &page, why);
    if (r < 0) {
        close(fd);
        return r;
    }
    *lessee = (struct lessee){ .page = page, .socket = -1, .ended = true, .unit_ns = UNMEASURED };
    pthread_mutex_init(&lessee->lock, NULL);
    atomic_store(&lessee->page->layout, LEASE_LAYOUT);
    return fd;
}

void lessee_free(struct lessee *lessee)
{
    if (lessee->page)
        munmap(lessee->page, sizeof(*lessee->page));
    lessee->page = NULL;
}

/* To the daemon. The static functions need the lock. */

/* If the socket is full, the next beat tries again. */
static void kick(struct lessee *lessee)
{
    uint8_t renew[2 * VARINT_BYTES_MAX], packet[sizeof(renew) + VARINT_BYTES_MAX];
    size_t size = (size_t)(put_field(renew, RENEW_QUEUE, WIRE_VARINT, lessee->queue) - renew);
    uint8_t *end = mempcpy(put_field(packet, REQUEST_RENEW, WIRE_BYTES, size), renew, size);
    int r = lessee->orphaned ? 0 : packet_send(lessee->socket, packet, (size_t)(end - packet), -1);

    if (r == -EAGAIN || r == -ENOBUFS || r == -ENOMEM)
        atomic_store(&lessee->page->wants_beat, 1);
    else if (r < 0)
        lessee->orphaned = true;
}

static void beat(struct lessee *lessee)
{
    atomic_fetch_add(&lessee->page->runner_beats, 1); /* before the flag is read */
    if (lease_take_flag(&lessee->page->wants_beat))
        kick(lessee);
}

static unsigned unread(const struct lessee *lessee)
{
    return lessee->written - atomic_load(&lessee->page->read);
}

/* Room is always kept for the newest job's start and for each job's end. */
static bool has_room(const struct lessee *lessee, unsigned records)
{
    return unread(lessee) + lessee->unended + 1 + records <= LEASE_RECORDS;
}

static void append(struct lessee *lessee, const struct lease_record *record)
{
    struct lease_page *page = lessee->page;

    if (unread(lessee) == 0 && !lessee->lapsed)
        lessee->heard_ns = 0;
    lease_words_store(page->records[lessee->written % LEASE_RECORDS], record, sizeof(*record));
    atomic_store(&page->written, ++lessee->written); /* before the flag is read */
    if (!lessee->defers_kicks && lease_take_flag(&page->daemon_asleep))
        kick(lessee);
}

static int64_t daemon_time(const struct lessee *lessee, int64_t instant)
{
    return instant && instant != NEVER ? instant + lessee->clock_offset_ns : instant;
}

/* From the daemon */

static void to_our_time(const struct lessee *lessee, struct grant *grant)
{
    int64_t *instants[] = { &grant->gap.opened_ns, &grant->gap.ends_ns, &grant->rank.deadline_ns };

    for (size_t i = 0; i < ARRAY_SIZE(instants); i++)
        if (*instants[i] && *instants[i] != NEVER)
            *instants[i] -= lessee->clock_offset_ns;
}

/* The daemon may have stopped in mid-notice, so the last whole one stands meanwhile. */
static void read_notice(struct lessee *lessee)
{
    struct lease_page *page = lessee->page;
    unsigned edition = atomic_load(&page->edition);
    struct lease_notice notice;

    if (edition == lessee->edition || edition % 2)
        return;
    lease_words_load(&notice, page->notice, sizeof(notice));
    if (atomic_load(&page->edition) != edition)
        return;
    to_our_time(lessee, &notice.grant);
    to_our_time(lessee, &notice.standing);
    lessee->notice = notice;
    lessee->edition = edition;
}

/* Only for while the daemon owes us beats: it has a job of ours, or records to read. */
static bool is_unmanaged(struct lessee *lessee, int64_t now)
{
    uint64_t beats = atomic_load(&lessee->page->daemon_beats);

    if (beats != lessee->daemon_beats || !lessee->heard_ns)
        lessee->heard_ns = now;
    lessee->daemon_beats = beats;
    lessee->lapsed = now - lessee->heard_ns > LEASE_LAPSE_NS;
    return lessee->lapsed || lessee->orphaned;
}

static bool is_heard(const struct lessee *lessee)
{
    return lessee->notice.job == lessee->job;
}

static bool is_over(const struct lessee *lessee)
{
    return lessee->ended || (is_heard(lessee) && lessee->notice.outcome);
}

static bool lets_start(const struct lessee *lessee, const struct grant *grant, int64_t now)
{
    return lessee->paced ? grant->go : pacer_admits_unit(grant, lessee->unit_ns, now);
}

/* Jobs */

static bool may_presume(const struct lessee *lessee, const struct lease_terms *terms, int64_t now)
{
    const struct grant *standing = &lessee->notice.standing;

    if ((terms->flags & LEASE_OWN_PRIORITY) && terms->priority != standing->rank.priority)
        return false;
    return lets_start(lessee, standing, now);
}

static void release(struct lessee *lessee, const struct lease_terms *terms, int64_t now)
{
    read_notice(lessee);
    lessee->job = terms->job;
    lessee->unended++;
    lessee->ended = lessee->awaits_grant = false;
    lessee->paced = terms->flags & LEASE_PACED;
    lessee->started = lessee->presumed = may_presume(lessee, terms, now);
    append(lessee,
           &(struct lease_record){
               .kind = LEASE_RELEASED,
               .flags = terms->flags | (lessee->presumed ? LEASE_PRESUMED : 0),
               .job = terms->job,
               .released = { daemon_time(lessee, now), terms->deadline_ns, terms->priority },
           });
}

int lessee_begin(struct lessee *lessee, const struct lease_terms *terms, int64_t now)
{
    bool room;

    pthread_mutex_lock(&lessee->lock);
    room = has_room(lessee, 2);
    if (room)
        release(lessee, terms, now);
    else
        beat(lessee);
    pthread_mutex_unlock(&lessee->lock);
    return room ? 0 : -EAGAIN;
}

static void report_use(struct lessee *lessee, uint64_t job, struct usage *usage)
{
    bool held = job == lessee->job && is_heard(lessee) && !lessee->notice.grant.go;
    bool drained = usage->drained && held && lessee->drained_edition != lessee->edition;

    if (usage->used_ns || usage->wanted_ns || drained) {
        if (!has_room(lessee, 1))
            return;
        append(lessee, &(struct lease_record){
                           .kind = LEASE_USED,
                           .flags = drained ? LEASE_DRAINED : 0,
                           .job = job,
                           .used = { daemon_time(lessee, usage->began_ns),
                                     daemon_time(lessee, usage->until_ns), usage->used_ns,
                                     usage->longest_ns, usage->wanted_ns },
                       });
    }
    if (drained)
        lessee->drained_edition = lessee->edition;
    if (usage->wanted_ns && job == lessee->job) {
        lessee->awaits_grant = true;
        lessee->spent_grant = lessee->notice.grants;
    }
    *usage = (struct usage){ 0 };
}

void lessee_used(struct lessee *lessee, uint64_t job, struct usage *usage)
{
    pthread_mutex_lock(&lessee->lock);
    report_use(lessee, job, usage);
    pthread_mutex_unlock(&lessee->lock);
}

static enum lease_verdict judge(struct lessee *lessee, const struct grant *grant, int64_t now)
{
    if (is_over(lessee))
        return LEASE_OVER;
    if (is_unmanaged(lessee, now))
        return LEASE_UNMANAGED;
    lessee->awaits_grant &= lessee->notice.grants == lessee->spent_grant;
    if (lessee->awaits_grant || !(is_heard(lessee) || lessee->presumed))
        return LEASE_HOLD;
    if (lessee->started && !lessee->paced)
        return LEASE_GO;
    return lets_start(lessee, grant, now) ? LEASE_GO : LEASE_HOLD;
}

static void lift_limits(struct grant *grant)
{
    grant->contested = false;
    grant->allowance_ns = grant->report_ns = grant->budget_ns = NEVER;
    grant->gap = (struct gap){ .ends_ns = NEVER };
}

static void start(struct lessee *lessee, int64_t now)
{
    lessee->started = true;
    append(lessee, &(struct lease_record){ .kind = LEASE_STARTED,
                                           .job = lessee->job,
                                           .started = { daemon_time(lessee, now) } });
}

void lessee_look(struct lessee *lessee, struct lease_view *view, int64_t now)
{
    pthread_mutex_lock(&lessee->lock);
    beat(lessee);
    read_notice(lessee);
    view->job = lessee->job;
    view->heard = is_heard(lessee);
    view->edition = lessee->edition;
    view->grant = view->heard ? lessee->notice.grant : lessee->notice.standing;
    view->verdict = judge(lessee, &view->grant, now);
    view->grant.go = view->verdict != LEASE_HOLD;
    if (view->verdict == LEASE_UNMANAGED || view->verdict == LEASE_OVER)
        lift_limits(&view->grant);

    /* A grant may have come and gone unseen, and a peer then waits to hear that it went unused. */
    if (!lessee->started && view->verdict == LEASE_HOLD)
        report_use(lessee, lessee->job, &(struct usage){ .drained = true });
    else if (!lessee->started && view->verdict != LEASE_OVER)
        start(lessee, now);
    pthread_mutex_unlock(&lessee->lock);
}

static bool is_stale(struct lease_page *page, const struct lease_view *view, unsigned *edition)
{
    *edition = atomic_load(&page->edition);
    return *edition != view->edition && *edition % 2 == 0;
}

/* The daemon's first word on a job comes soon. Only busy_poll spins through a hold. */
void lessee_wait(struct lessee *lessee, const struct lease_view *view, int64_t until)
{
    static _Thread_local struct spinner spinner;
    struct lease_page *page = lessee->page;
    int64_t now = clock_now(), spin_until = now, beat_ns = now + LEASE_BEAT_NS;
    unsigned edition;

    if (lessee->busy_poll || !view->heard)
        spin_until = MIN(until, now + (lessee->busy_poll ? LEASE_BEAT_NS : SPIN_WINDOW_NS));
    until = MIN(until, beat_ns);
    while (now < spin_until && spinner_pause(&spinner, now)) {
        if (is_stale(page, view, &edition))
            return;
        now = clock_now();
    }
    atomic_store(&page->runner_asleep, 1); /* before the edition is read */
    if (is_stale(page, view, &edition))
        return;
    futex_wait(&page->edition, edition, until);
    if (clock_now() >= beat_ns)
        lessee_is_orphaned(lessee);
}

void lessee_end(struct lessee *lessee, uint64_t job, enum outcome outcome, int64_t start_ns,
                int64_t end_ns)
{
    pthread_mutex_lock(&lessee->lock);
    lessee->unended--;
    lessee->ended |= job == lessee->job;
    if (start_ns)
        lessee->unit_ns = pacer_unit_cost(lessee->unit_ns, end_ns - start_ns);
    append(lessee,
           &(struct lease_record){
               .kind = LEASE_ENDED,
               .job = job,
               .ended = { daemon_time(lessee, start_ns), daemon_time(lessee, end_ns), outcome },
           });
    pthread_mutex_unlock(&lessee->lock);
}

uint32_t lessee_preemptions(struct lessee *lessee)
{
    uint32_t preemptions;

    pthread_mutex_lock(&lessee->lock);
    read_notice(lessee);
    preemptions = lessee->notice.preemptions;
    pthread_mutex_unlock(&lessee->lock);
    return preemptions;
}

void lessee_flush(struct lessee *lessee)
{
    struct lease_page *page = lessee->page;

    if (atomic_load(&page->written) == atomic_load(&page->read) ||
        !lease_take_flag(&page->daemon_asleep))
        return;
    pthread_mutex_lock(&lessee->lock);
    kick(lessee);
    pthread_mutex_unlock(&lessee->lock);
}

void lessee_beat(struct lessee *lessee)
{
    pthread_mutex_lock(&lessee->lock);
    beat(lessee);
    pthread_mutex_unlock(&lessee->lock);
}

bool lessee_is_orphaned(struct lessee *lessee)
{
    struct pollfd watched = { .fd = lessee->socket, .events = POLLRDHUP };
    bool orphaned = poll(&watched, 1, 0) > 0;

    pthread_mutex_lock(&lessee->lock);
    orphaned = lessee->orphaned |= orphaned;
    pthread_mutex_unlock(&lessee->lock);
    return orphaned;
}

bool lessee_is_unmanaged(struct lessee *lessee, int64_t now)
{
    bool unmanaged;

    pthread_mutex_lock(&lessee->lock);
    read_notice(lessee);
    unmanaged = unread(lessee) || !is_over(lessee) ? is_unmanaged(lessee, now) : lessee->orphaned;
    pthread_mutex_unlock(&lessee->lock);
    return unmanaged;
}

/* For status */

void lessee_count(struct lessee *lessee, enum launch_kind kind)
{
    atomic_fetch_add_explicit(&lessee->page->launches[kind], 1, memory_order_relaxed);
}

/* The last entry takes all that find no other. */
void lessee_count_unpaced(struct lessee *lessee, const char *entry_point, uint64_t calls)
{
    struct lease_page *page = lessee->page;
    char name[LEASE_NAME_BYTES];
    size_t i;

    pthread_mutex_lock(&lessee->lock);
    for (i = 0; i < LEASE_UNPACED_MAX - 1; i++) {
        lease_words_load(name, page->unpaced[i].name, sizeof(name));
        if (!*name || strncmp(name, entry_point, sizeof(name) - 1) == 0)
            break;
    }
    memset(name, 0, sizeof(name));
    snprintf(name, sizeof(name), "%s", i < LEASE_UNPACED_MAX - 1 ? entry_point : "others");
    lease_words_store(page->unpaced[i].name, name, sizeof(name));
    atomic_fetch_add(&page->unpaced[i].calls, calls);
    pthread_mutex_unlock(&lessee->lock);
}

void lessee_warn(struct lessee *lessee, const char *text)
{
    char warning[LEASE_TEXT_BYTES] = { 0 };

    snprintf(warning, sizeof(warning), "%s", text);
    lease_words_store(lessee->page->warning, warning, sizeof(warning));
}
