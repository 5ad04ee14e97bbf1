/*
 * Leases that use only the socket. A queue has one lease at a time, and the reply to BeginLease is
 * the grant.
 */
#pragma once

#include "daemon/sched/queue.h"

request_handler socket_lease_handle_open;
request_handler socket_lease_handle_begin;
request_handler socket_lease_handle_end;
request_handler socket_lease_handle_renew; /* also for paged queues */
