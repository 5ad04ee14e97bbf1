/* The gate is loaded in the middle of a program's life. late_start.c makes up for that. */
#pragma once

/*
 * Makes NVIDIA's libraries call the ioctl() of base/timeslice.c, which has to see a context being
 * made. Call it, without the gate's lock, wherever the program may be about to initialise a driver.
 */
void late_start_watch_drivers(void);
