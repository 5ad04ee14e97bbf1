#include "client/gate/memory/room.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "client/gate/connection.h"
#include "client/gate/hook.h"
#include "client/gate/memory/memory_call.h"
#include "client/gate/rejoin.h"
#include "client/gate/settings.h"

#define EVICTION_POLL_NS MSEC
#define WAIT_POLL_NS (20 * MSEC)

/* Field numbers in gpuarb.proto. */
enum {
    REQUEST_ASK_FOR_ROOM = 41,
    ASK_DEVICE = 1,
    ASK_SHORT_BYTES = 2,
    ASK_RETURNING = 3,

    REPLY_ROOM = 41,
    ROOM_TAKE = 1,
    ROOM_EVICTING = 2,
    ROOM_REFUSED = 3,
};

struct room_channel {
    pthread_mutex_t lock;
    unsigned askers;
    bool connected;
    struct protocol_client daemon;
};

bool room_begin(struct memory_account *account)
{
    struct room_channel *channel;

    memory_lock();
    if (!account->room) {
        account->room = calloc(1, sizeof(*account->room));
        if (account->room)
            pthread_mutex_init(&account->room->lock, NULL);
    }
    channel = account->room;
    memory_unlock();
    if (!channel)
        return false;
    pthread_mutex_lock(&channel->lock);
    channel->askers++;
    pthread_mutex_unlock(&channel->lock);
    return true;
}

static void disconnect(struct room_channel *channel)
{
    if (channel->connected)
        protocol_close(&channel->daemon);
    channel->connected = false;
}

void room_end(struct memory_account *account)
{
    struct room_channel *channel = account->room;

    pthread_mutex_lock(&channel->lock);
    if (--channel->askers == 0)
        disconnect(channel);
    pthread_mutex_unlock(&channel->lock);
}

static enum room_answer exchange(struct room_channel *channel, const char *uuid,
                                 uint64_t short_bytes, bool returning)
{
    struct protocol_client *daemon = &channel->daemon;
    struct reason unused; /* connection.c warns of a missing daemon */
    uint8_t *end;

    daemon->until = clock_now() + JOIN_TIMEOUT_NS;
    if (!channel->connected && !rejoin_connect(daemon))
        return ROOM_HAS_NO_DAEMON;
    channel->connected = true;
    end = put_bytes(daemon->packet, ASK_DEVICE, uuid, strlen(uuid));
    end = put_field(end, ASK_SHORT_BYTES, WIRE_VARINT, short_bytes);
    end = put_field(end, ASK_RETURNING, WIRE_VARINT, returning);
    if (protocol_call(daemon, REQUEST_ASK_FOR_ROOM, end, -1, REPLY_ROOM, &unused) != 0) {
        disconnect(channel);
        return ROOM_HAS_NO_DAEMON;
    }
    if (wire_find_number(daemon->answer, ROOM_TAKE))
        return wire_find_number(daemon->answer, ROOM_EVICTING) ? ROOM_IS_COMING : ROOM_IS_FREE;
    return wire_find_number(daemon->answer, ROOM_REFUSED) ? ROOM_IS_REFUSED : ROOM_MUST_WAIT;
}

enum room_answer room_ask(struct memory_account *account, uint64_t short_bytes, bool returning)
{
    enum room_answer answer;

    pthread_mutex_lock(&account->room->lock);
    answer = exchange(account->room, account->uuid, short_bytes, returning);
    pthread_mutex_unlock(&account->room->lock);
    return answer;
}

/* The wait varies, so that two programs with no daemon do not keep colliding. */
void room_pause(enum room_answer answer)
{
    int64_t now = clock_now();

    if (answer == ROOM_IS_FREE || answer == ROOM_IS_COMING)
        sleep_until(now + EVICTION_POLL_NS);
    else
        sleep_until(now + WAIT_POLL_NS / 2 + (int64_t)(hash_mix((uint64_t)now, 0) % WAIT_POLL_NS));
}

uint64_t room_shortfall(struct memory_account *account, uint64_t bytes)
{
    size_t free_bytes = SIZE_MAX, total;

    memory_lock();
    if (account->first_context) {
        struct context_use use = vendor_use_context(account->vendor, account->first_context);

        if (use.is_current)
            account->vendor->get_info(&free_bytes, &total);
        vendor_leave_context(use);
    }
    memory_unlock();
    return bytes - MIN(bytes, free_bytes);
}

/* The call has just failed, so it is short of something even if its own bytes would seem to fit. */
static bool await_room(struct memory_account *account, uint64_t bytes)
{
    for (uint64_t least = 1;; least = 0) {
        uint64_t short_bytes = room_shortfall(account, bytes);
        enum room_answer answer = room_ask(account, MAX(short_bytes, least), false);

        if (answer != ROOM_IS_COMING && answer != ROOM_MUST_WAIT)
            return answer == ROOM_IS_FREE;
        room_pause(answer);
    }
}

/* Any call may need memory: a launch loads its kernel's code, and may enlarge local memory. */
static struct memory_account *account_of_call(const struct hooked_call *call, uint64_t *bytes)
{
    const struct memory_call *memory =
        call->extension ? container_of(call->extension, struct memory_call, extension) : NULL;
    const struct memory_vendor *vendor = vendor_of(call->hook->library);

    *bytes = memory ? memory->wanted_bytes : 0;
    if (!vendor || (memory && memory->over_limit))
        return NULL;
    if (memory && memory->wanted_from)
        return memory->wanted_from;
    if (memory && memory->device == NO_DEVICE)
        return NULL;
    return account_of_device(vendor, vendor_current_device(vendor));
}

bool room_retry(struct hooked_call *call)
{
    uint64_t bytes = 0;
    struct memory_account *account =
        call->result == RESULT_OUT_OF_MEMORY ? account_of_call(call, &bytes) : NULL;

    if (account && !call->asks_for_room && room_begin(account))
        call->asks_for_room = account;
    if (account && call->asks_for_room && await_room(call->asks_for_room, bytes))
        return true;
    if (call->asks_for_room)
        room_end(call->asks_for_room);
    call->asks_for_room = NULL;
    return false;
}
