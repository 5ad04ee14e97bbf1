/*
 * Stops calls that use HIP's null stream from making masked streams wait for each other.
 *
 * Masked streams are always "blocking": the null stream waits for all that they have in flight, and
 * their later work waits for the null stream. hipMemMap(), hipMemUnmap() and HIP 5's
 * hipHostUnregister() use the null stream, so during those calls an urgent partition would wait for
 * another partition's long kernel. The service thread therefore waits for that kernel first,
 * outside HIP, and makes its call when little is left in flight.
 */
#pragma once

/*
 * The runner calls these when an operation on a masked stream is submitted and when it has
 * finished. The first function returns the ticket for the second.
 */
unsigned null_stream_barrier_enter(void);
void null_stream_barrier_leave(unsigned ticket);

/*
 * For the service thread. Returns once the masked streams are idle or their operations end quickly,
 * or after a few rounds of waiting or a timeout.
 */
void null_stream_barrier_wait(void);
