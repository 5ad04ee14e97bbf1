#include "daemon/server/hush.h"

#include "base/clock.h"
#include "base/util.h"

#define LONGEST_HUSH_NS (500 * USEC)
#define URGENT_FOR_NS SEC /* in which a tenant that has had an urgent job is never hushed */

/* A tenant may send 10,000 requests a second or take a tenth of the loop, and this much at once. */
#define REQUEST_PRICE_NS (100 * USEC)
#define TIME_PRICE 10
#define BURST_NS (5 * MSEC)

void hush_count_request(struct clamour *clamour, int64_t took_ns, int64_t now)
{
    int64_t price_ns = MAX(REQUEST_PRICE_NS, TIME_PRICE * took_ns);

    clamour->paid_until_ns = MIN(MAX(clamour->paid_until_ns, now) + price_ns, now + 4 * BURST_NS);
}

void hush_begin(struct hush *hush, struct clamour *own, uint64_t job, int64_t now)
{
    own->urgent_until_ns = now + URGENT_FOR_NS;
    if (!hush->until_ns && now >= hush->next_ns)
        *hush = (struct hush){ .job = job, .began_ns = now, .until_ns = now + LONGEST_HUSH_NS };
}

void hush_note_end(struct hush *hush, uint64_t job)
{
    if (hush->job == job)
        hush->job = 0;
}

void hush_review(struct hush *hush, int64_t now)
{
    if (hush->until_ns && (!hush->job || now >= hush->until_ns))
        *hush = (struct hush){ .next_ns = now + MIN(now - hush->began_ns, LONGEST_HUSH_NS) };
}

bool hush_binds(const struct hush *hush, const struct clamour *clamour)
{
    return hush->until_ns && clamour->paid_until_ns > hush->began_ns + BURST_NS &&
           clamour->urgent_until_ns < hush->began_ns;
}
