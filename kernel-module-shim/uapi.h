/* SPDX-License-Identifier: MIT */
/* What the module's two devices say to user space. */
#ifndef GPUARB_SHIM_UAPI_H
#define GPUARB_SHIM_UAPI_H

#include <linux/ioctl.h>
#include <linux/types.h>

/* The programs' side. Each request takes a pointer to its argument. */
#define SHIM_DEVICE "gpu_locking_module"
#define SHIM_LOCKS 4

#define SHIM_ACQUIRE _IOW('h', 0xaa, __u32) /* a lock */
#define SHIM_RELEASE _IOW('h', 0xab, __u32)
#define SHIM_SET_DEADLINE _IOW('h', 0xac, __u64) /* ns from now, or 0 */
#define SHIM_BARRIER _IOW('h', 0xb0, __s32) /* how many callers to wait for */

/*
 * The daemon's side. It reads the present state of each process that has
 * changed, so nothing can overflow, and it writes an answer to each ticket.
 * No call blocks.
 */
#define SHIM_CONTROL "gpuarb_shim"

/* Given a process's id, returns 1, or 0 if it is stopped, frozen or gone. */
#define SHIM_IS_RUNNING _IOW('h', 0xc0, __u64)

/**
 * struct shim_state - what a process wants
 * @id: never reused
 * @deadline_ns: on CLOCK_MONOTONIC, or 0
 * @tickets: for each lock that it holds or awaits, a number that is new with
 *	each outermost acquire; otherwise 0
 * @pid: in the reader's namespace, like @uid and @gid
 * @uid: effective, as of its first call
 * @gid: likewise
 * @gone: it has closed the device or exited, and will not be read again
 */
struct shim_state {
	__u64 id;
	__s64 deadline_ns;
	__u64 tickets[SHIM_LOCKS];
	__u32 pid;
	__u32 uid;
	__u32 gid;
	__u32 gone;
};

/**
 * struct shim_answer - ends a wait
 * @ticket: one that nobody awaits is ignored
 * @result: what the acquire returns: 0 or a negative errno
 */
struct shim_answer {
	__u64 ticket;
	__s64 result;
};

#endif
