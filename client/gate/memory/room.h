/*
 * Asks the daemon for room on a full GPU, which it may make by evicting swappable programs. Call
 * these without the memory lock.
 */
#pragma once

#include "client/gate/call.h"
#include "client/gate/memory/account.h"

enum room_answer {
    ROOM_IS_FREE,
    ROOM_IS_COMING, /* other programs are moving out, and what they free is for this one */
    ROOM_MUST_WAIT,
    ROOM_IS_REFUSED,
    ROOM_HAS_NO_DAEMON,
};

/*
 * The daemon keeps the room for the process from the first question until every thread that began
 * asking has ended. room_begin() returns false when out of memory.
 */
bool room_begin(struct memory_account *account);
void room_end(struct memory_account *account);

enum room_answer room_ask(struct memory_account *account, uint64_t short_bytes, bool returning);

/* Sleeps for as long as suits the answer. */
void room_pause(enum room_answer answer);

/* How much more than the GPU's free memory those bytes are; 0 if the driver does not say. */
uint64_t room_shortfall(struct memory_account *account, uint64_t bytes);

/* A hooked_library's retry(): waits for room if the call has found the GPU full. */
bool room_retry(struct hooked_call *call);
