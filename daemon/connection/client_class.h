/* Decides a client's class, from its socket, its rule and what it asks for. */
#pragma once

#include "daemon/connection/client.h"

/*
 * Puts the client in the class that it asks for. If the client may not have that class, this fails,
 * and the client gets the class that it would have had without asking.
 */
int client_choose_class(struct client *client, struct reason *why);

/*
 * Reads Hello.terms and chooses the class. A mistake is kept in the client for when it opens a
 * queue, because only then is it known whether the client would rather go on with less.
 */
void client_read_terms(struct client *client, const char *text);

/* The highest priority that the client may have, unless it administers. */
int32_t client_max_priority(const struct client *client);

/* The priority that a gated queue of the client gets, unless it is adjusted. */
int32_t client_usual_priority(const struct client *client);

/* Whether the client may have a term that needs a permission. */
bool client_may_have(const struct client *client, enum term_id term);
