// SPDX-License-Identifier: MIT
/*
 * Tracks the locks that each process holds and waits for. The daemon decides
 * the order: an acquire takes a ticket, and sleeps until the daemon answers
 * that ticket. While there is no daemon, or the daemon has stopped reading,
 * every acquire succeeds at once.
 */
#include <linux/cgroup.h>
#include <linux/cred.h>
#include <linux/jiffies.h>
#include <linux/ktime.h>
#include <linux/moduleparam.h>
#include <linux/mutex.h>
#include <linux/pid.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/wait.h>

#include "shim.h"

static unsigned int timeout_ms = 1000;
module_param_named(patience_ms, timeout_ms, uint, 0644);
MODULE_PARM_DESC(patience_ms, "Stop waiting for a daemon silent for this long");

#define UNANSWERED 1

/* The state of one lock in one process. */
struct claim {
	u64 ticket; /* 0 while the lock is neither held nor awaited */
	u64 depth;
	unsigned int waiters;
	int result; /* the daemon's answer, or UNANSWERED */
	struct list_head in_unanswered;
	struct wait_queue_head wait;
};

struct process {
	struct list_head in_processes, in_changed;
	unsigned int refs; /* one per use and per waiter; one if in `changed` */
	unsigned int uses;
	bool known; /* the attached daemon has read this process's state */
	u64 id;
	struct pid *tgid;
	kuid_t uid;
	kgid_t gid;
	ktime_t deadline;
	struct claim claims[SHIM_LOCKS];
};

/*
 * Links a process to an open file that it has used. A process counts as gone
 * when it has closed all such files.
 */
struct use {
	struct list_head in_file;
	struct process *process;
};

DECLARE_WAIT_QUEUE_HEAD(shim_change_wait);

/* Protects the variables below, and every struct claim, process and use. */
static DEFINE_MUTEX(shim_mutex);
static LIST_HEAD(processes);
static LIST_HEAD(changed);
static LIST_HEAD(unanswered);
static u64 last_number;
static bool attached;
static bool unread;
static u64 unread_since; /* in jiffies */

static void put_process(struct process *process)
{
	if (--process->refs)
		return;
	put_pid(process->tgid);
	kfree(process);
}

/*
 * The daemon is told of a process only after the process has asked for a lock.
 */
static bool daemon_needs_state(const struct process *process)
{
	for (int i = 0; i < SHIM_LOCKS; i++)
		if (process->claims[i].ticket && process->uses)
			return true;
	return process->known;
}

static void unlist_change(struct process *process)
{
	list_del_init(&process->in_changed);
	put_process(process);
}

/* Queues the process's state for the daemon. The caller holds a reference. */
static void notify_daemon(struct process *process)
{
	bool listed = !list_empty(&process->in_changed);

	if (!attached || !daemon_needs_state(process)) {
		if (listed)
			unlist_change(process);
		return;
	}
	if (!listed) {
		process->refs++;
		list_add_tail(&process->in_changed, &changed);
	}
	if (!unread)
		unread_since = get_jiffies_64();
	WRITE_ONCE(unread, true);
	wake_up_interruptible(&shim_change_wait);
}

static unsigned long daemon_timeout(void)
{
	return msecs_to_jiffies(max(READ_ONCE(timeout_ms), 10U));
}

static bool daemon_is_listening(void)
{
	return attached &&
	       !(unread && get_jiffies_64() - unread_since > daemon_timeout());
}

static void complete_claim(struct claim *claim, int result)
{
	list_del_init(&claim->in_unanswered);
	WRITE_ONCE(claim->result, result);
	wake_up_interruptible_all(&claim->wait);
}

static struct process *get_current_process(void)
{
	struct process *process;

	list_for_each_entry(process, &processes, in_processes) {
		if (process->tgid == task_tgid(current)) {
			process->refs++;
			return process;
		}
	}

	process = kzalloc(sizeof(*process), GFP_KERNEL_ACCOUNT);
	if (!process)
		return NULL;
	process->refs = 1;
	process->id = ++last_number;
	process->tgid = get_pid(task_tgid(current));
	current_euid_egid(&process->uid, &process->gid);
	INIT_LIST_HEAD(&process->in_changed);
	for (int i = 0; i < SHIM_LOCKS; i++) {
		INIT_LIST_HEAD(&process->claims[i].in_unanswered);
		init_waitqueue_head(&process->claims[i].wait);
	}
	list_add(&process->in_processes, &processes);
	return process;
}

static struct use *find_use(struct shim_file *file)
{
	struct use *use;

	list_for_each_entry(use, &file->uses, in_file)
		if (use->process->tgid == task_tgid(current))
			return use;
	return NULL;
}

/* Returns the calling process, and registers it as a user of the file. */
static struct process *get_caller(struct shim_file *file)
{
	struct use *use = find_use(file);

	if (use)
		return use->process;
	use = kmalloc(sizeof(*use), GFP_KERNEL_ACCOUNT);
	if (!use)
		return NULL;
	use->process = get_current_process();
	if (!use->process) {
		kfree(use);
		return NULL;
	}
	use->process->uses++;
	list_add(&use->in_file, &file->uses);
	return use->process;
}

static void end_use(struct use *use)
{
	struct process *process = use->process;

	list_del(&use->in_file);
	kfree(use);
	if (--process->uses == 0) {
		list_del(&process->in_processes);
		for (int i = 0; i < SHIM_LOCKS; i++)
			complete_claim(&process->claims[i], -EBADF);
		notify_daemon(process);
	}
	put_process(process);
}

int shim_join(struct shim_file *file)
{
	int ret;

	mutex_lock(&shim_mutex);
	ret = get_caller(file) ? 0 : -ENOMEM;
	mutex_unlock(&shim_mutex);
	return ret;
}

void shim_leave(struct shim_file *file)
{
	struct use *use;

	mutex_lock(&shim_mutex);
	use = find_use(file);
	if (use)
		end_use(use);
	mutex_unlock(&shim_mutex);
}

void shim_remove_users(struct shim_file *file)
{
	struct use *use, *next;

	mutex_lock(&shim_mutex);
	list_for_each_entry_safe(use, next, &file->uses, in_file)
		end_use(use);
	mutex_unlock(&shim_mutex);
}

static void drop_if_unwanted(struct process *process, struct claim *claim)
{
	if (claim->depth || claim->waiters)
		return;
	claim->ticket = 0;
	list_del_init(&claim->in_unanswered);
	if (process->uses)
		notify_daemon(process);
}

/*
 * Waits for the daemon's answer, and drops the mutex while it sleeps. The
 * daemon is notified again in each round, because a notification that stays
 * unread shows that the daemon is stuck.
 */
static int await_answer(struct process *process, struct claim *claim)
{
	while (claim->result == UNANSWERED) {
		if (signal_pending(current))
			return -ERESTARTSYS;
		notify_daemon(process);
		if (!daemon_is_listening()) {
			complete_claim(claim, 0);
			break;
		}
		mutex_unlock(&shim_mutex);
		wait_event_interruptible_timeout(
			claim->wait, READ_ONCE(claim->result) != UNANSWERED,
			DIV_ROUND_UP(daemon_timeout(), 2));
		mutex_lock(&shim_mutex);
	}
	return claim->result;
}

static int acquire(struct process *process, struct claim *claim)
{
	int ret;

	if (!claim->ticket) {
		claim->ticket = ++last_number;
		claim->result = UNANSWERED;
		list_add_tail(&claim->in_unanswered, &unanswered);
	}
	process->refs++;
	claim->waiters++;
	ret = await_answer(process, claim);
	claim->waiters--;
	if (!ret)
		claim->depth++;
	drop_if_unwanted(process, claim);
	put_process(process);
	return ret;
}

int shim_acquire(struct shim_file *file, u32 lock)
{
	struct process *process;
	int ret;

	mutex_lock(&shim_mutex);
	process = get_caller(file);
	ret = process ? acquire(process, &process->claims[lock]) : -ENOMEM;
	mutex_unlock(&shim_mutex);
	return ret;
}

int shim_release(struct shim_file *file, u32 lock)
{
	struct process *process;
	int ret = 0;

	mutex_lock(&shim_mutex);
	process = get_caller(file);
	if (!process) {
		ret = -ENOMEM;
	} else if (!process->claims[lock].depth) {
		ret = -EINVAL;
	} else {
		process->claims[lock].depth--;
		drop_if_unwanted(process, &process->claims[lock]);
	}
	mutex_unlock(&shim_mutex);
	return ret;
}

int shim_set_deadline(struct shim_file *file, u64 relative_ns)
{
	struct process *process;
	ktime_t now = ktime_get();

	if (relative_ns > KTIME_MAX - now)
		return -EINVAL;
	mutex_lock(&shim_mutex);
	process = get_caller(file);
	if (process) {
		process->deadline = relative_ns ? now + relative_ns : 0;
		notify_daemon(process);
	}
	mutex_unlock(&shim_mutex);
	return process ? 0 : -ENOMEM;
}

/*
 * Attaches a daemon, and tells it of the locks that were taken before it came.
 */
int shim_attach(void)
{
	struct process *process;
	int ret = -EBUSY;

	mutex_lock(&shim_mutex);
	if (!attached) {
		attached = true;
		list_for_each_entry_reverse(process, &processes, in_processes)
			notify_daemon(process);
		ret = 0;
	}
	mutex_unlock(&shim_mutex);
	return ret;
}

void shim_detach(void)
{
	struct process *process, *next_process;
	struct claim *claim, *next_claim;

	mutex_lock(&shim_mutex);
	attached = false;
	WRITE_ONCE(unread, false);
	list_for_each_entry_safe(process, next_process, &changed, in_changed)
		unlist_change(process);
	list_for_each_entry(process, &processes, in_processes)
		process->known = false;
	list_for_each_entry_safe(claim, next_claim, &unanswered, in_unanswered)
		complete_claim(claim, 0);
	mutex_unlock(&shim_mutex);
}

bool shim_has_changes(void)
{
	return READ_ONCE(unread);
}

static void describe(const struct process *process, struct shim_state *state)
{
	*state = (struct shim_state){
		.id = process->id,
		.deadline_ns = process->deadline,
		.pid = pid_vnr(process->tgid),
		.uid = from_kuid_munged(current_user_ns(), process->uid),
		.gid = from_kgid_munged(current_user_ns(), process->gid),
		.gone = !process->uses,
	};
	for (int i = 0; process->uses && i < SHIM_LOCKS; i++)
		state->tickets[i] = process->claims[i].ticket;
}

bool shim_next_state(struct shim_state *state)
{
	struct process *process;

	mutex_lock(&shim_mutex);
	process =
		list_first_entry_or_null(&changed, struct process, in_changed);
	if (process) {
		describe(process, state);
		process->known = true;
		unlist_change(process);
	}
	WRITE_ONCE(unread, !list_empty(&changed));
	unread_since = get_jiffies_64();
	mutex_unlock(&shim_mutex);
	return process != NULL;
}

void shim_answer(u64 ticket, int result)
{
	struct claim *claim;

	mutex_lock(&shim_mutex);
	list_for_each_entry(claim, &unanswered, in_unanswered) {
		if (claim->ticket == ticket) {
			complete_claim(claim, result);
			break;
		}
	}
	mutex_unlock(&shim_mutex);
}

static bool is_running(struct pid *tgid)
{
	struct task_struct *task;
	bool running;

	rcu_read_lock();
	task = pid_task(tgid, PIDTYPE_TGID);
	running = task && !task_is_stopped_or_traced(task) &&
		  !cgroup_task_frozen(task);
	rcu_read_unlock();
	return running;
}

bool shim_is_running(u64 id)
{
	struct process *process;
	bool running = false;

	mutex_lock(&shim_mutex);
	list_for_each_entry(process, &processes, in_processes) {
		if (process->id == id) {
			running = is_running(process->tgid);
			break;
		}
	}
	mutex_unlock(&shim_mutex);
	return running;
}
