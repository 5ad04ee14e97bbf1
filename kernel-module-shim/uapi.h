/* SPDX-License-Identifier: MIT */
/* The user-space interface of the module's two devices. */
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
 * The daemon's side. read() gives the current state of each process that has
 * changed, not a log of events, so nothing can overflow. write() answers one
 * ticket. No call blocks.
 */
#define SHIM_CONTROL "gpuarb_shim"

/* Given a process's id, returns 1, or 0 if it is stopped, frozen or gone. */
#define SHIM_IS_RUNNING _IOW('h', 0xc0, __u64)

/**
 * struct shim_state - the locks that one process holds or waits for
 * @id: identifies the process, and is never reused
 * @deadline_ns: on CLOCK_MONOTONIC, or 0
 * @tickets: for each lock that the process holds or awaits, a number that is
 *	new with each outermost acquire; otherwise 0
 * @pid: in the reader's namespace, like @uid and @gid
 * @uid: the effective uid, as of the process's first call
 * @gid: the effective gid, as of the same call
 * @gone: the process has closed the device or exited; this is its last state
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
 * struct shim_answer - the daemon's answer to an acquire
 * @ticket: the ticket to answer; ignored if no acquire is waiting for it
 * @result: what the acquire returns: 0 or a negative errno
 */
struct shim_answer {
	__u64 ticket;
	__s64 result;
};

#endif
