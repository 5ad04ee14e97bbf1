/*
 * The daemon's side of lease pages. A page is read while its runner is busy, and after a kick; it
 * is written once in each turn of the loop that changed its grant_state. A runner that breaks the
 * page's rules loses its connection.
 */
#pragma once

#include "daemon/lease/lease.h"

request_handler paged_lease_handle_open;

/* Before a request that may name a job which so far is only in one of the client's pages. */
void pages_catch_up(struct client *client);

/* Its pages were left unread while it had a backlog of replies. */
void pages_resume(struct client *client);

/* For the loop. */
void pages_poll(struct daemon *daemon);
void pages_flush(struct daemon *daemon);
bool pages_sleep(struct daemon *daemon); /* false if one has records */
