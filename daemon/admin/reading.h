/*
 * Clients come for what they have not seen of the flight recorder, a little at a time. Nothing
 * waits for them: one that falls behind is told how many jobs it has missed.
 */
#pragma once

#include "daemon/connection/handler.h"

request_handler reading_handle_request;
