/* The runner's end of the rings, and how it sleeps. */
#pragma once

#include <sys/types.h>

#include "daemon/link/link.h"

int mailbox_open(int fd, struct reason *why);

/* The next command, valid until the next call, or NULL. *extra is how many bytes follow it. */
const struct command *mailbox_take(size_t *extra);
bool mailbox_has_commands(void);

/* text may be NULL. The daemon is woken for the events that it must act on. */
void mailbox_post(const struct event *event, const char *text);

/* For another thread: orders it after all that the runner did before its last event. */
void mailbox_acquire(void);

/* Until a command, mailbox_wake() from any thread, or the instant. */
void mailbox_sleep(int64_t until);
void mailbox_wake(void);
