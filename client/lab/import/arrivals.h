/* Lists of requests, which give a time of arrival for each request but no cost. */
#pragma once

#include "client/lab/import/conversion.h"
#include "client/lab/import/sorter.h"

/* Writes one queue, with a job for each int64_t time in the sorter. */
int arrivals_write(struct conversion *conversion, struct sorter *arrivals, struct reason *why);

/* Reads Mooncake's traces: one JSON object for each request, with a time in milliseconds. */
int arrivals_read_mooncake(struct conversion *conversion, struct reason *why);
