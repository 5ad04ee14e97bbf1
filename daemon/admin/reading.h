/*
 * Clients read the flight recorder's new entries, a few at a time. The recorder never waits for a
 * reader: a client that falls behind is told how many jobs it has missed.
 */
#pragma once

#include "daemon/connection/transport.h"

request_handler reading_handle_request;
