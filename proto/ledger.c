#include "proto/ledger.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/memfd.h"

/* Any process of the tenant can write nonsense in a slot. Clamping keeps sums from overflowing. */
#define SLOT_BYTES_MAX (UINT64_C(1) << 50)

_Static_assert(sizeof(struct ledger_page) == 128 * KIB, "the layout never changes");

uint64_t ledger_key(uint64_t seed, const char *name)
{
    return hash_bytes(seed, name, strlen(name)) | 1;
}

int ledger_open(struct ledger *ledger, int fd, struct reason *why)
{
    void *page;
    int r = memfd_map(fd, sizeof(*ledger->page), &page, why);

    if (r != 0) {
        close(fd);
        return r;
    }
    *ledger = (struct ledger){ .fd = fd, .page = page };
    return 0;
}

void ledger_close(struct ledger *ledger)
{
    if (!ledger->page)
        return;
    munmap(ledger->page, sizeof(*ledger->page));
    close(ledger->fd);
    ledger->page = NULL;
}

static size_t slots_used(const struct ledger *ledger)
{
    uint64_t count = ledger->page->slots_used;

    return MIN(count, LEDGER_SLOTS);
}

static bool set_lock(const struct ledger *ledger, size_t index, short type)
{
    struct flock range = { .l_type = type, .l_start = (off_t)index, .l_len = 1 };

    return fcntl(ledger->fd, F_SETLK, &range) == 0;
}

/* Locks and empties the slot, unless a living process has it. */
static bool seize(const struct ledger *ledger, size_t index)
{
    struct ledger_slot *slot = &ledger->page->slots[index];

    if (ledger->is_own[index] || !set_lock(ledger, index, F_WRLCK))
        return false;
    slot->gpu = 0;
    slot->bytes = 0;
    slot->claim = 0;
    slot->swapped = 0;
    for (size_t scope = 0; scope < LEDGER_SCOPES_MAX; scope++)
        slot->limits[scope].group = 0;
    return true;
}

struct ledger_slot *ledger_take_slot(struct ledger *ledger, uint64_t gpu)
{
    for (size_t index = 0; index < LEDGER_SLOTS; index++) {
        uint64_t used = ledger->page->slots_used;

        if (!seize(ledger, index))
            continue;
        while (used <= index &&
               !atomic_compare_exchange_weak(&ledger->page->slots_used, &used, index + 1))
            continue;
        ledger->is_own[index] = true;
        ledger->page->slots[index].gpu = gpu;
        return &ledger->page->slots[index];
    }
    return NULL;
}

static void free_unless_in_use(const struct ledger *ledger, size_t index)
{
    if (seize(ledger, index))
        set_lock(ledger, index, F_UNLCK);
}

void ledger_give_up_slot(struct ledger *ledger, struct ledger_slot *slot)
{
    size_t index = (size_t)(slot - ledger->page->slots);

    ledger->is_own[index] = false;
    free_unless_in_use(ledger, index);
}

const struct ledger_slot *ledger_find_member(const struct ledger *ledger, enum limit_scope scope,
                                             uint64_t group)
{
    for (size_t index = 0, count = slots_used(ledger); index < count; index++)
        if (ledger->page->slots[index].limits[scope].group == group)
            return &ledger->page->slots[index];
    return NULL;
}

static bool is_member(const struct ledger_slot *slot, enum limit_scope scope, uint64_t group,
                      uint64_t gpu)
{
    return (!gpu || slot->gpu == gpu) && (!group || slot->limits[scope].group == group);
}

void ledger_reap_members(const struct ledger *ledger, enum limit_scope scope, uint64_t group,
                         uint64_t gpu)
{
    for (size_t index = 0, count = slots_used(ledger); index < count; index++) {
        const struct ledger_slot *slot = &ledger->page->slots[index];

        if (slot->gpu && is_member(slot, scope, group, gpu))
            free_unless_in_use(ledger, index);
    }
}

void ledger_reap(const struct ledger *ledger)
{
    ledger_reap_members(ledger, SCOPE_TENANT, 0, 0);
}

struct ledger_sum ledger_sum(const struct ledger *ledger, enum limit_scope scope, uint64_t group,
                             uint64_t gpu)
{
    struct ledger_sum sum = { 0 };

    for (size_t index = 0, count = slots_used(ledger); index < count; index++) {
        const struct ledger_slot *slot = &ledger->page->slots[index];
        uint64_t claim, bytes;

        if (!is_member(slot, scope, group, gpu))
            continue;
        /* The owner raises `bytes` before it clears `claim`, so this order misses nothing. */
        claim = slot->claim;
        bytes = slot->bytes;
        sum.claims += MIN(claim, SLOT_BYTES_MAX);
        sum.bytes += MIN(bytes, SLOT_BYTES_MAX);
    }
    return sum;
}
