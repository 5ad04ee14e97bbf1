/*
 * Gets usage from the meters into the file, and answers queries. The event loop reads the meters, a
 * few in each turn, and hands the readings to a thread, which alone touches the disk. Usage that
 * cannot be written is kept in memory, and is written once the disk allows.
 */
#pragma once

#include "daemon/usage/meter.h"

struct usage_accounts {
    struct usage_meters meters;
    struct daemon *daemon;
    char path[PATH_MAX + 16];
    struct usage_table tables[2]; /* the meters fill one, while the thread empties the other */
    int64_t save_ns;              /* when the next save is due, or NEVER */
    struct list waiting;          /* queries */
    enum {
        ACCOUNTS_IDLE,
        ACCOUNTS_READING_METERS,
        ACCOUNTS_IN_THREAD,
    } phase;
    struct list unread; /* the meters that this round has yet to read */

    /* The thread owns these during ACCOUNTS_IN_THREAD. */
    uv_work_t work;
    struct usage_table *handed, unsaved;
    bool saves;
    struct usage_query *query; /* or NULL */
    struct reason failure;     /* of the last save; empty if it succeeded */
};

void usage_accounts_open(struct usage_accounts *accounts, struct daemon *daemon);

/* The event loop calls this in each turn. Returns when to call again at the latest. */
int64_t usage_accounts_run(struct usage_accounts *accounts, int64_t now);

/*
 * These two are for a daemon that stops, and wait for the disk. The first ends the queries. The
 * second writes what is left, once all the meters are closed.
 */
void usage_accounts_settle(struct usage_accounts *accounts);
void usage_accounts_close(struct usage_accounts *accounts);

/* Call this before a reload renames tenants or changes classes, so that past usage stays theirs. */
void usage_read_all_meters(struct daemon *daemon);

request_handler usage_handle_request;
