/*
 * Keeps a flood of requests out of an urgent job's way. While a job of the top rank is out, the
 * loop neither reads from nor writes to other tenants that have been keeping it busy. A hush lasts
 * half a millisecond at most, and is followed by as long without one.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Both start zeroed. */
struct hush {
    uint64_t job; /* 0 once it has ended */
    int64_t began_ns, until_ns;
    int64_t next_ns; /* no other begins before this */
};

/* One for each tenant. */
struct clamour {
    int64_t paid_until_ns; /* its requests come within the allowance by then */
    int64_t urgent_until_ns;
};

void hush_count_request(struct clamour *clamour, int64_t took_ns, int64_t now);

/* For each release of the top rank, and for each job's end. */
void hush_begin(struct hush *hush, struct clamour *own, uint64_t job, int64_t now);
void hush_note_end(struct hush *hush, uint64_t job);

/* Once in each turn of the loop, after receipts have been sent. */
void hush_review(struct hush *hush, int64_t now);

bool hush_binds(const struct hush *hush, const struct clamour *clamour);
