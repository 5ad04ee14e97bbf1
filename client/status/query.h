/* The operator's requests to gpuarbd. */
#pragma once

#include "proto/gpuarb.pb-c.h"
#include "proto/wire.h"

/*
 * socket may be NULL for the default paths. -ENOENT and -ECONNREFUSED mean that no daemon is there.
 * The answer is allocated in the arena, which the caller must free even after an error.
 */
int query_status(const char *socket, struct arena *arena, const Gpuarb__Status **status,
                 struct reason *why);
int query_adjust(const char *socket, Gpuarb__Adjust *adjust, struct arena *arena,
                 const Gpuarb__Adjusted **adjusted, struct reason *why);
int query_reload(const char *socket, struct arena *arena, const Gpuarb__Reloaded **reloaded,
                 struct reason *why);
int query_usage(const char *socket, Gpuarb__ReadUsage *read, struct arena *arena,
                const Gpuarb__Usage **usage, struct reason *why);

/* After a cancel, *pending is NULL. */
int query_restart(const char *socket, Gpuarb__Restart *restart, struct arena *arena,
                  const Gpuarb__PendingRestart **pending, struct reason *why);

/* For a series of requests: returns the descriptor of a connection that has said Hello. */
int query_connect(const char *socket, struct reason *why);
int query_recording(int connection, Gpuarb__ReadRecord *read, struct arena *arena,
                    const Gpuarb__Recording **recording, struct reason *why);
