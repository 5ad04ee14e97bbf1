/* The runner's end of the two rings that it shares with the daemon, and the runner's sleep. */
#pragma once

#include <sys/types.h>

#include "daemon/link/link.h"

int mailbox_open(int fd, struct reason *why);

/*
 * Returns the next command, which is valid until the next call, or NULL if there is none. *extra is
 * how many bytes follow the command.
 */
const struct worker_command *mailbox_take(size_t *extra);
bool mailbox_has_commands(void);

/*
 * Sends an event, followed by text unless that is NULL. Wakes the daemon if the daemon must act on
 * the event.
 */
void mailbox_post(const struct event *event, const char *text);

/*
 * A memory barrier for the service thread: afterwards that thread sees all that the runner did
 * before the runner posted its latest event.
 */
void mailbox_acquire(void);

/* Sleeps until a command comes, any thread calls mailbox_wake(), or the instant passes. */
void mailbox_sleep(int64_t until);
void mailbox_wake(void);
