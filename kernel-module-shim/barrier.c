// SPDX-License-Identifier: MIT
/*
 * The machine's one barrier. It involves no GPU, so it needs no daemon.
 * Whatever ends one caller's wait ends everybody's, and resets it.
 */
#include <linux/completion.h>
#include <linux/mutex.h>

#include "shim.h"

struct arrival {
	struct list_head node;
	struct completion done;
	int result;
};

static DEFINE_MUTEX(barrier_mutex);
static LIST_HEAD(arrivals);
static s32 expected, arrived;

static void dismiss_all(int result)
{
	struct arrival *arrival, *next;

	list_for_each_entry_safe(arrival, next, &arrivals, node) {
		list_del_init(&arrival->node);
		arrival->result = result;
		complete(&arrival->done);
	}
	arrived = 0;
}

int shim_barrier(s32 count)
{
	struct arrival me;

	if (count < 2)
		return -EINVAL;
	init_completion(&me.done);

	mutex_lock(&barrier_mutex);
	if (arrived && count != expected) {
		dismiss_all(-EINTR);
		mutex_unlock(&barrier_mutex);
		return -EINVAL;
	}
	expected = count;
	list_add_tail(&me.node, &arrivals);
	if (++arrived == expected)
		dismiss_all(0);
	mutex_unlock(&barrier_mutex);

	wait_for_completion_interruptible(&me.done);

	mutex_lock(&barrier_mutex);
	if (!list_empty(&me.node))
		dismiss_all(-EINTR);
	mutex_unlock(&barrier_mutex);
	return me.result;
}
