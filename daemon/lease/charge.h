/* Charges a lease for its GPU time, from its program's reports or else by the clock. */
#pragma once

#include "daemon/lease/lease.h"

/* Call whenever the queue may have begun or ceased to keep others off the device. */
void charge_note_holding(struct lease_queue *lease, int64_t now);

/* The caller has made the usage plausible. */
void charge_usage(struct job *job, struct usage usage, int64_t now);

/* Charges all of the time since the job's last report, because its real use is unknown. */
void charge_until(struct job *job, int64_t until_ns, int64_t now);

/*
 * Charges for time in which the queue was granted but reported no use. Otherwise a program that
 * reported little could keep the device from its peers for ever.
 */
void charge_idleness(struct job *job, int64_t now);

/* An unstoppable job and an uncontested job report no use, so they are charged by the clock. */
bool charge_is_by_the_clock(const struct arbiter_job *job);

/* How long an unstoppable job has run, if used_ns more is charged. A stop does not count. */
int64_t charge_length_until(const struct job *job, int64_t until_ns, int64_t used_ns);
