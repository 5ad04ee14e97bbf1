#include "core/cpu_sharing.h"

#include "base/spin.h"
#include "base/util.h"

/*
 * Sharing adds a few microseconds to a job. A client that runs very short jobs one after another
 * would lose much of its rate to that, so each of its jobs counts as this much use.
 */
#define ROUND_TRIP_NS (100 * USEC)

/* Moving a thread stalls it, so sharing that ends sooner than this is tried less and less often. */
#define WORTHWHILE_NS (200 * MSEC)
#define LONGEST_BACK_OFF_NS (2 * SEC)

/*
 * A turn this long means that some thread kept the CPU without yielding. The kernel cannot move
 * pinned threads out of its way, so such stalls may take only a small part of the time.
 */
#define STALL_NS (100 * USEC)
enum {
    TIME_PER_STALLED_TIME = 50
};

static void begin(struct cpu_sharing *sharing, int64_t now)
{
    sharing->is_on = true;
    sharing->began_ns = now;
    sharing->stalled_ns = 0;
}

void cpu_sharing_end(struct cpu_sharing *sharing, int64_t now)
{
    int64_t longer_ns = MIN(4 * (sharing->back_off_ns + SHARING_ENTRY_NS), LONGEST_BACK_OFF_NS);

    sharing->is_on = false;
    sharing->balance_ns = 0;
    sharing->back_off_ns = now - sharing->began_ns < WORTHWHILE_NS ? longer_ns : 0;
}

bool cpu_sharing_is_disturbed(const struct cpu_sharing *sharing)
{
    return sharing->stalled_ns > SHARING_RESERVE_NS;
}

static void count_stall(struct cpu_sharing *sharing, int64_t length_ns)
{
    if (length_ns >= STALL_NS)
        sharing->stalled_ns += length_ns;
    else
        sharing->stalled_ns = MAX(sharing->stalled_ns - length_ns / TIME_PER_STALLED_TIME, 0);
}

void cpu_sharing_note_turn(struct cpu_sharing *sharing, int64_t length_ns, bool had_work,
                           int64_t now)
{
    int64_t entry_ns = SHARING_ENTRY_NS + sharing->back_off_ns;

    /* A long turn without work means that the other threads on this CPU are busy. */
    sharing->balance_ns += had_work || length_ns >= SHARED_CPU_TURN_NS ? -length_ns : length_ns;
    count_stall(sharing, length_ns);
    if (sharing->is_on && (sharing->balance_ns < 0 || cpu_sharing_is_disturbed(sharing)))
        cpu_sharing_end(sharing, now);
    else if (!sharing->is_on && sharing->balance_ns >= entry_ns)
        begin(sharing, now);
    sharing->balance_ns =
        CLAMP(sharing->balance_ns, 0, sharing->is_on ? SHARING_RESERVE_NS : NEVER);
}

void cpu_sharing_note_round_trip(struct cpu_sharing *sharing)
{
    sharing->balance_ns -= ROUND_TRIP_NS;
}

void cpu_sharing_reset(struct cpu_sharing *sharing)
{
    *sharing = (struct cpu_sharing){ 0 };
}
