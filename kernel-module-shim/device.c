// SPDX-License-Identifier: MIT
/*
 * Offers the GPU locking module's ioctls on a stock kernel, and forwards them
 * to gpuarbd through a second device.
 */
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/nospec.h>
#include <linux/poll.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "shim.h"

static int locks_open(struct inode *inode, struct file *filp)
{
	struct shim_file *file = kmalloc(sizeof(*file), GFP_KERNEL_ACCOUNT);
	int ret;

	if (!file)
		return -ENOMEM;
	INIT_LIST_HEAD(&file->uses);
	ret = shim_join(file);
	if (ret) {
		kfree(file);
		return ret;
	}
	filp->private_data = file;
	return nonseekable_open(inode, filp);
}

/* Called for each close and exit, even if a child keeps the file open. */
static int locks_flush(struct file *filp, fl_owner_t owner)
{
	shim_leave(filp->private_data);
	return 0;
}

static int locks_release(struct inode *inode, struct file *filp)
{
	shim_remove_users(filp->private_data);
	kfree(filp->private_data);
	return 0;
}

static int get_lock(u32 __user *argument)
{
	u32 lock;

	if (get_user(lock, argument))
		return -EFAULT;
	if (lock >= SHIM_LOCKS)
		return -EINVAL;
	return array_index_nospec(lock, SHIM_LOCKS);
}

static long locks_ioctl(struct file *filp, unsigned int cmd, unsigned long arg)
{
	struct shim_file *file = filp->private_data;
	void __user *argument = (void __user *)arg;
	u64 deadline;
	s32 count;
	int lock;

	switch (cmd) {
	case SHIM_ACQUIRE:
		lock = get_lock(argument);
		return lock < 0 ? lock : shim_acquire(file, lock);
	case SHIM_RELEASE:
		lock = get_lock(argument);
		return lock < 0 ? lock : shim_release(file, lock);
	case SHIM_SET_DEADLINE:
		if (copy_from_user(&deadline, argument, sizeof(deadline)))
			return -EFAULT;
		return shim_set_deadline(file, deadline);
	case SHIM_BARRIER:
		if (copy_from_user(&count, argument, sizeof(count)))
			return -EFAULT;
		return shim_barrier(count);
	default:
		/* The original module returns this, not ENOTTY. */
		return -EINVAL;
	}
}

static const struct file_operations locks_fops = {
	.owner = THIS_MODULE,
	.open = locks_open,
	.flush = locks_flush,
	.release = locks_release,
	.unlocked_ioctl = locks_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

static struct miscdevice locks_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = SHIM_DEVICE,
	.fops = &locks_fops,
	.mode = 0666,
};

static int control_open(struct inode *inode, struct file *filp)
{
	stream_open(inode, filp);
	return shim_attach();
}

static int control_release(struct inode *inode, struct file *filp)
{
	shim_detach();
	return 0;
}

static ssize_t control_read(struct file *filp, char __user *buffer, size_t size,
			    loff_t *offset)
{
	struct shim_state state;
	size_t done = 0;

	if (size < sizeof(state))
		return -EINVAL;
	while (size - done >= sizeof(state) && shim_next_state(&state)) {
		if (copy_to_user(buffer + done, &state, sizeof(state)))
			return -EFAULT;
		done += sizeof(state);
	}
	return done ? done : -EAGAIN;
}

static ssize_t control_write(struct file *filp, const char __user *buffer,
			     size_t size, loff_t *offset)
{
	struct shim_answer answer;

	if (size != sizeof(answer))
		return -EINVAL;
	if (copy_from_user(&answer, buffer, sizeof(answer)))
		return -EFAULT;
	/* ERESTARTSYS and higher codes must not reach user space. */
	if (answer.result > 0 || answer.result <= -ERESTARTSYS)
		return -EINVAL;
	shim_answer(answer.ticket, answer.result);
	return size;
}

static long control_ioctl(struct file *filp, unsigned int cmd,
			  unsigned long arg)
{
	u64 id;

	if (cmd != SHIM_IS_RUNNING)
		return -ENOTTY;
	if (copy_from_user(&id, (void __user *)arg, sizeof(id)))
		return -EFAULT;
	return shim_is_running(id);
}

static __poll_t control_poll(struct file *filp, poll_table *table)
{
	poll_wait(filp, &shim_change_wait, table);
	return shim_has_changes() ? EPOLLIN | EPOLLRDNORM : 0;
}

static const struct file_operations control_fops = {
	.owner = THIS_MODULE,
	.open = control_open,
	.release = control_release,
	.read = control_read,
	.write = control_write,
	.poll = control_poll,
	.unlocked_ioctl = control_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

/* The udev rule gives this device to the daemon's user. */
static struct miscdevice control_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = SHIM_CONTROL,
	.fops = &control_fops,
	.mode = 0600,
};

static int __init shim_init(void)
{
	int ret = misc_register(&control_device);

	if (ret)
		return ret;
	ret = misc_register(&locks_device);
	if (ret)
		misc_deregister(&control_device);
	return ret;
}

static void __exit shim_exit(void)
{
	misc_deregister(&locks_device);
	misc_deregister(&control_device);
}

module_init(shim_init);
module_exit(shim_exit);

MODULE_DESCRIPTION("Forwards GPU lock ioctls to gpuarbd");
MODULE_LICENSE("Dual MIT/GPL");
