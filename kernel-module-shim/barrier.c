// SPDX-License-Identifier: MIT
/*
 * A single machine-wide barrier. It involves no GPU, so it needs no daemon.
 * Whatever ends one caller's wait, such as a signal, ends every caller's wait
 * and resets the barrier.
 */
#include <linux/completion.h>
#include <linux/mutex.h>

#include "shim.h"

struct barrier_waiter {
	struct list_head node;
	struct completion done;
	int result;
};

static DEFINE_MUTEX(barrier_mutex);
static LIST_HEAD(waiters);
static s32 expected, arrived;

static void wake_all(int result)
{
	struct barrier_waiter *waiter, *next;

	list_for_each_entry_safe(waiter, next, &waiters, node) {
		list_del_init(&waiter->node);
		waiter->result = result;
		complete(&waiter->done);
	}
	arrived = 0;
}

int shim_barrier(s32 count)
{
	struct barrier_waiter self;

	if (count < 2)
		return -EINVAL;
	init_completion(&self.done);

	mutex_lock(&barrier_mutex);
	if (arrived && count != expected) {
		wake_all(-EINTR);
		mutex_unlock(&barrier_mutex);
		return -EINVAL;
	}
	expected = count;
	list_add_tail(&self.node, &waiters);
	if (++arrived == expected)
		wake_all(0);
	mutex_unlock(&barrier_mutex);

	wait_for_completion_interruptible(&self.done);

	mutex_lock(&barrier_mutex);
	if (!list_empty(&self.node))
		wake_all(-EINTR);
	mutex_unlock(&barrier_mutex);
	return self.result;
}
