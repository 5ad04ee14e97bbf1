/* Leases over the socket alone: one at a time on each queue, and each waits for its answer. */
#pragma once

#include "daemon/sched/queue.h"

request_handler socket_lease_handle_open;
request_handler socket_lease_handle_begin;
request_handler socket_lease_handle_end;
request_handler socket_lease_handle_renew; /* also for paged queues */
