/* Sets terms on, pauses, resumes or cancels a live queue, which may belong to another client. */
#pragma once

#include "daemon/connection/transport.h"

request_handler adjust_handle_request;
