/*
 * Keeps calls that use HIP's null stream from tying masked streams to each other.
 *
 * Masked streams are always "blocking": the null stream waits for all that they have in flight, and
 * their later work waits for it. hipMemMap(), hipMemUnmap() and HIP 5's hipHostUnregister() use it,
 * so during one of them an urgent partition would wait out another partition's long kernel. The
 * service thread does that waiting first, on its own, and calls when there is little to wait for.
 */
#pragma once

/* Runner: around each operation on a masked stream. The first gives the ticket for the second. */
unsigned null_stream_barrier_enter(void);
void null_stream_barrier_leave(unsigned ticket);

/* Service thread. Returns when that work is absent or ends quickly, or when no lull has come. */
void null_stream_barrier_wait(void);
