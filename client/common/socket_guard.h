/*
 * The gate keeps sockets open in programs that know nothing of them. Such a program may close every
 * descriptor and then reuse the numbers. A guarded socket therefore has an identity, which its
 * owner checks before each use, and a high number, which the program is unlikely to get between
 * that check and the use. Any other descriptor can be guarded in the same way.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Takes the socket over. Returns its new number, and sets its identity. */
int socket_guard(int socket, uint32_t *identity);

/* Whether the number still means that socket. An identity of 0 means that it is not guarded. */
bool socket_guard_holds(int socket, uint32_t identity);

/* Closes the socket, unless its number now means something else. */
void socket_guard_close(int socket, uint32_t identity);

/* Closes all guarded sockets. This takes no lock, so a forked child may call it. */
void socket_guard_close_all(void);
