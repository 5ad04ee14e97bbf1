#include "client/gate/memory/ledgers.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/last_thread.h"
#include "client/common/run_environment.h"
#include "client/common/socket_guard.h"
#include "client/gate/connection.h"
#include "client/gate/memory/implicit.h"
#include "client/gate/rejoin.h"
#include "client/gate/settings.h"
#include "proto/packet.h"

#define USER_LEDGER "/dev/shm/gpuarb-ledger-%u"

/* Until a process has rejoined a restarted daemon, that daemon does not count its memory. */
#define REJOIN_EVERY_NS (100 * MSEC)

/* Field numbers in gpuarb.proto. */
enum {
    REQUEST_OPEN_LEDGER = 30,
    REQUEST_REPORT_SLOT = 31,
    SLOT_DEVICE = 1,
    SLOT_INDEX = 2,
    SLOT_SWAPPABLE = 3,
    REPLY_DONE = 3,
};

static struct ledger ledgers[LEDGER_ROLES];
static uint32_t identities[LEDGER_ROLES]; /* of the ledgers' guarded descriptors */
static pthread_once_t started = PTHREAD_ONCE_INIT;

/* While `connected`, requests are made under the memory lock. Only the thread disconnects. */
static struct protocol_client connection;
static bool connected;

static void close_ledger(enum ledger_role role)
{
    if (!ledgers[role].page)
        return;
    list_for_each (account, &memory_accounts, struct memory_account, link)
        account->slots[role] = NULL;
    socket_guard_close(ledgers[role].fd, identities[role]);
    ledgers[role].fd = -1;
    ledger_close(&ledgers[role]);
}

/* A program that closes the gate's descriptor gives up its slots, and may reuse the number. */
static void drop_if_closed(enum ledger_role role)
{
    if (ledgers[role].page && !socket_guard_holds(ledgers[role].fd, identities[role]))
        close_ledger(role);
}

static bool is_open(enum ledger_role role)
{
    drop_if_closed(role);
    return ledgers[role].page;
}

/* Slots */

static void write_limits(const struct memory_account *account, struct ledger_slot *slot)
{
    for (size_t scope = 0; scope < SCOPE_COUNT; scope++) {
        slot->limits[scope].bytes = account->limits[scope].bytes;
        slot->limits[scope].group = account->limits[scope].group;
    }
}

static void read_limits(const struct ledger_slot *slot, struct memory_limit limits[SCOPE_COUNT])
{
    for (size_t scope = 0; scope < SCOPE_COUNT; scope++) {
        limits[scope].group = slot->limits[scope].group;
        limits[scope].bytes = limits[scope].group ? slot->limits[scope].bytes : NO_MEMORY_LIMIT;
    }
}

/* If the program has closed the ledger, the slot may have been emptied, or be another process's. */
void ledgers_read_limits(struct memory_account *account)
{
    struct memory_limit limits[SCOPE_COUNT];

    if (!account->slots[LEDGER_TENANT])
        return;
    read_limits(account->slots[LEDGER_TENANT], limits);
    if (memcmp(limits, account->limits, sizeof(limits)) == 0 || !is_open(LEDGER_TENANT))
        return;
    memcpy(account->limits, limits, sizeof(limits));
    if (is_open(LEDGER_USER) && account->slots[LEDGER_USER])
        write_limits(account, account->slots[LEDGER_USER]);
}

static void take_slot(struct memory_account *account, enum ledger_role role)
{
    struct ledger *ledger = &ledgers[role];
    struct ledger_slot *slot = is_open(role) ? ledger_take_slot(ledger, account->gpu) : NULL;

    account->slots[role] = slot;
    if (!slot) {
        if (is_open(role))
            gate_lacks_control(
                &(struct reason){ "too many processes use the GPUs to count their memory" });
        return;
    }
    slot->bytes = account->bytes;
    slot->swapped = account->swapped;
    write_limits(account, slot);
}

/* The daemon writes the slot's limits before it answers. */
static void report_slot(struct memory_account *account)
{
    const struct ledger_slot *slot = account->slots[LEDGER_TENANT];
    uint8_t *end = connection.packet;
    struct reason unused; /* the first launch reports a device that the daemon refuses */

    if (!connected || !slot)
        return;
    end = put_bytes(end, SLOT_DEVICE, account->uuid, strlen(account->uuid));
    end = put_field(end, SLOT_INDEX, WIRE_VARINT,
                    (uint64_t)(slot - ledgers[LEDGER_TENANT].page->slots));
    end = put_field(end, SLOT_SWAPPABLE, WIRE_VARINT, gate_settings()->swappable);
    connection.until = clock_now() + JOIN_TIMEOUT_NS;
    protocol_call(&connection, REQUEST_REPORT_SLOT, end, -1, REPLY_DONE, &unused);
    ledgers_read_limits(account);
}

/*
 * Until the daemon says otherwise, the limits are those that another process of the run has, or
 * else the one in the environment.
 */
static void assume_limits(struct memory_account *account)
{
    const struct run_environment *run = run_environment();
    uint64_t given = (uint64_t)contract_text_memory(run->terms);
    uint64_t group =
        run->id[0] ? ledger_key(0, run->id) : ledger_key_of_process((uint64_t)getpid());
    const struct ledger_slot *sibling = NULL;

    for (size_t scope = 0; scope < SCOPE_COUNT; scope++)
        account->limits[scope].bytes = NO_MEMORY_LIMIT;
    if (!run->id[0] && !given)
        return;
    if (run->id[0] && ledgers[LEDGER_USER].page)
        sibling = ledger_find_member(&ledgers[LEDGER_USER], SCOPE_RUN, group);
    if (sibling)
        read_limits(sibling, account->limits);
    if (account->limits[SCOPE_RUN].group != group)
        account->limits[SCOPE_RUN] =
            (struct memory_limit){ group, given ? given : NO_MEMORY_LIMIT };
}

void ledgers_admit(struct memory_account *account)
{
    assume_limits(account);
    for (enum ledger_role role = 0; role < LEDGER_ROLES; role++)
        take_slot(account, role);
    report_slot(account);
}

/* Sums */

static struct ledger_sum largest_sum(const struct memory_account *account, enum limit_scope scope,
                                     uint64_t group, uint64_t gpu)
{
    struct ledger_sum largest = { .bytes = account->bytes };

    for (size_t role = 0; role < LEDGER_ROLES; role++) {
        struct ledger_sum sum;

        if (!account->slots[role])
            continue;
        sum = ledger_sum(&ledgers[role], scope, group, gpu);
        largest.bytes = MAX(largest.bytes, sum.bytes);
        largest.claims = MAX(largest.claims, sum.claims);
    }
    return largest;
}

struct ledger_sum ledgers_sum(const struct memory_account *account, enum limit_scope scope)
{
    struct ledger_sum sum = largest_sum(account, scope, account->limits[scope].group,
                                        gpu_in_scope(scope, account->gpu));

    /* Workers end with their daemon. */
    if (scope == SCOPE_TENANT && connected && ledgers[LEDGER_TENANT].page)
        sum.bytes += ledgers[LEDGER_TENANT].page->hosted;
    return sum;
}

uint64_t ledgers_sum_gpu(const struct memory_account *account)
{
    enum limit_scope widest = account->limits[SCOPE_TENANT].group ? SCOPE_TENANT : SCOPE_RUN;

    return largest_sum(account, widest, account->limits[widest].group, account->gpu).bytes;
}

void ledgers_reap(void)
{
    ledgers_replace_closed();
    for (enum ledger_role role = 0; role < LEDGER_ROLES; role++)
        if (ledgers[role].page)
            ledger_reap(&ledgers[role]);
}

void ledgers_reap_for(const struct memory_account *account)
{
    ledgers_replace_closed();
    for (enum limit_scope scope = 0; scope < SCOPE_COUNT; scope++)
        for (enum ledger_role role = 0; role < LEDGER_ROLES; role++)
            if (ledgers[role].page && account->limits[scope].bytes != NO_MEMORY_LIMIT)
                ledger_reap_members(&ledgers[role], scope, account->limits[scope].group,
                                    gpu_in_scope(scope, account->gpu));
}

/* Opening */

/* Takes a guarded descriptor, and gives each account a slot. */
static void open_ledger(enum ledger_role role, int fd, uint32_t identity)
{
    struct reason unused;

    identities[role] = identity;
    ledger_open(&ledgers[role], fd, &unused);
    list_for_each (account, &memory_accounts, struct memory_account, link)
        take_slot(account, role);
}

/* The file's blocks are allocated now, so that a full /dev/shm cannot cause a SIGBUS later. */
static void open_user_ledger(void)
{
    struct statx file; /* fstat() would need glibc 2.33 */
    uint32_t identity;
    char path[64];
    int fd;

    snprintf(path, sizeof(path), USER_LEDGER, geteuid());
    fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_UID, &file) < 0 || file.stx_uid != geteuid() ||
        posix_fallocate(fd, 0, sizeof(struct ledger_page)) != 0) {
        close(fd);
        return;
    }
    fd = socket_guard(fd, &identity);
    open_ledger(LEDGER_USER, fd, identity);
}

/* Only the daemon can replace the tenant's ledger, so the memory thread asks it for that one. */
void ledgers_replace_closed(void)
{
    for (enum ledger_role role = 0; role < LEDGER_ROLES; role++)
        drop_if_closed(role);
    if (identities[LEDGER_USER] && !ledgers[LEDGER_USER].page)
        open_user_ledger();
}

/*
 * Makes fd the tenant's ledger, and keeps the ledger that it replaces. The daemon offers the same
 * ledger again if only the connection was lost.
 */
static void adopt(int fd)
{
    uint32_t identity;

    fd = socket_guard(fd, &identity);
    list_for_each (account, &memory_accounts, struct memory_account, link)
        ledgers_read_limits(account);
    if (is_open(LEDGER_TENANT) && identity != identities[LEDGER_TENANT]) {
        close_ledger(LEDGER_PREVIOUS);
        ledgers[LEDGER_PREVIOUS] = ledgers[LEDGER_TENANT];
        identities[LEDGER_PREVIOUS] = identities[LEDGER_TENANT];
        ledgers[LEDGER_TENANT].page = NULL;
        list_for_each (account, &memory_accounts, struct memory_account, link)
            account->slots[LEDGER_PREVIOUS] = account->slots[LEDGER_TENANT];
    }
    close_ledger(LEDGER_TENANT);
    open_ledger(LEDGER_TENANT, fd, identity);
    connected = true;
    list_for_each (account, &memory_accounts, struct memory_account, link)
        report_slot(account);
}

static bool join_daemon(void *no_state)
{
    struct reason unused; /* connection.c warns of a missing daemon */
    int fd;

    (void)no_state;
    if (!rejoin_connect(&connection))
        return false;
    fd = protocol_call_for_fd(&connection, REQUEST_OPEN_LEDGER, connection.packet, &unused);
    if (fd < 0) {
        protocol_close(&connection);
        return false;
    }
    memory_lock();
    adopt(fd);
    memory_unlock();
    return true;
}

/* Waits a while. Returns false, having disconnected, if the daemon or a descriptor has gone. */
static bool watch_daemon(void)
{
    int r = packet_wait(connection.socket, POLLRDHUP, clock_now() + RENEW_EVERY_NS);
    bool stays =
        r == -ETIMEDOUT && socket_guard_holds(connection.socket, connection.socket_identity);

    memory_lock();
    connected = stays = stays && is_open(LEDGER_TENANT);
    if (!stays)
        protocol_close(&connection);
    memory_unlock();
    return stays;
}

static void tend(void *no_state)
{
    (void)no_state;
    memory_lock();
    ledgers_replace_closed();
    memory_unlock();
    implicit_refresh_all();
    last_thread_check(GATE_THREAD_PREFIX);
}

static void follow_daemon(void *no_state)
{
    while (watch_daemon())
        tend(no_state);
}

static void *serve(void *joined_at_start)
{
    static const struct rejoin_steps steps = { "gpuarb-memory", REJOIN_EVERY_NS, join_daemon,
                                               follow_daemon, tend };

    rejoin_forever(&steps, NULL, joined_at_start);
}

static void start(void)
{
    bool joined;

    memory_lock();
    open_user_ledger();
    memory_unlock();
    joined = join_daemon(NULL);
    gate_lock();
    gate_start_thread(serve, (void *)joined, "a restarted gpuarbd will not count its memory");
    gate_unlock();
}

void ledgers_start(void)
{
    pthread_once(&started, start);
}

void ledgers_reset_in_child(void)
{
    connected = false;
    for (enum ledger_role role = 0; role < LEDGER_ROLES; role++)
        close_ledger(role);
    started = (pthread_once_t)PTHREAD_ONCE_INIT;
}
