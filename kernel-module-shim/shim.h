/* SPDX-License-Identifier: MIT */
#ifndef GPUARB_SHIM_H
#define GPUARB_SHIM_H

#include <linux/list.h>

#include "uapi.h"

/*
 * An open file of the programs' device. After a fork, several processes use it.
 */
struct shim_file {
	struct list_head uses;
};

/* These functions act for the calling process. */
int shim_join(struct shim_file *file);
void shim_leave(struct shim_file *file);
int shim_acquire(struct shim_file *file, u32 lock);
int shim_release(struct shim_file *file, u32 lock);
int shim_set_deadline(struct shim_file *file, u64 relative_ns);
int shim_barrier(s32 count);

void shim_remove_users(struct shim_file *file);

/* The rest serves the daemon's control device. */
extern struct wait_queue_head shim_change_wait;

int shim_attach(void);
void shim_detach(void);
bool shim_has_changes(void);
bool shim_next_state(struct shim_state *state);
void shim_answer(u64 ticket, int result);
bool shim_is_running(u64 id);

#endif
