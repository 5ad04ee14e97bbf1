// SPDX-License-Identifier: MIT
/*
 * Character devices that do nothing, under the names that the GPU drivers use
 * in /proc/devices, which is where systemd looks up DeviceAllow=.
 */
#include <linux/fs.h>
#include <linux/module.h>

static const char *const names[] = {
	"nvidia", "nvidia-frontend", "nvidia-uvm", "nvidia-caps", "kfd",
	"drm",	  "17000000.gpu",    "nvmap",	   "dxg",	  "bystander",
};

static const struct file_operations fops = { .owner = THIS_MODULE };

static int __init drivers_init(void)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(names); i++)
		WARN_ON(register_chrdev(0, names[i], &fops) < 0);
	return 0;
}

module_init(drivers_init);

MODULE_DESCRIPTION("Stands in for the device nodes of GPU drivers");
MODULE_LICENSE("Dual MIT/GPL");
