#pragma once

#include "daemon/connection/transport.h"

/* Handles an Adjust request whose action is evict. The reply waits until the memory has moved. */
request_handler evict_handle_request;
