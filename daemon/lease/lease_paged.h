/*
 * The daemon's side of lease pages. A page is read while its runner is busy, and after a kick; it
 * is written once in each turn of the loop that changed its grant_state. A runner that breaks the
 * page's rules loses its connection.
 */
#pragma once

#include "daemon/lease/lease.h"

/* Maps the page. The descriptor stays the caller's. */
int paged_lease_attach(struct queue *queue, int fd, struct reason *why);
void paged_lease_kicked(struct lease_queue *lease);

/* Before a request that may name a job which so far is only in one of the client's pages. */
void pages_catch_up(struct client *client);

/* Its pages were left unread while it had a backlog of replies. */
void pages_resume(struct client *client);

/* For status: NULL unless the queue has one. Anything may be in it. */
const struct lease_page *paged_lease_page(const struct queue *queue);

/* For the loop. */
void pages_poll(struct daemon *daemon);
void pages_flush(struct daemon *daemon);
bool pages_sleep(struct daemon *daemon); /* false if one has records */
