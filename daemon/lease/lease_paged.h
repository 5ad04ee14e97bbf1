/*
 * The daemon's side of lease pages. A page is polled while its program is active, and after a
 * Renew. Its grant_state is written at most once in each turn of the event loop. A program that
 * writes invalid records loses its connection.
 */
#pragma once

#include "daemon/lease/lease.h"

request_handler paged_lease_handle_open;

/* Reads the client's pages, before a request that may name a job whose release is still unread. */
void pages_catch_up(struct client *client);

/* Polls the client's pages again. They were left unread while the client was backlogged. */
void pages_resume(struct client *client);

/* The event loop calls these. */
void pages_poll(struct daemon *daemon);
void pages_flush(struct daemon *daemon);
bool pages_sleep(struct daemon *daemon); /* false if a page has unread records */
