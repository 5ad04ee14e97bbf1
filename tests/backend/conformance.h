/* The parts of the conformance program. Each runs its tests and returns how many failed. */
#pragma once

#include "tests/backend/rig.h"

int test_memory(void);
int test_modules(void);
int test_arithmetic(void);
int test_streams(void);
int test_graphs(void);

/* Skips the test on a device without masks. Groups of CUs count from 0. */
struct cu_set cu_group(unsigned index);

/* A buffer, a launch that records in it where its blocks ran, and the check of that. */
struct location cu_record(void);
struct operation record_cus_in(struct location record);
void assert_ran_on(const uint32_t *recorded, const struct cu_set *cus);
