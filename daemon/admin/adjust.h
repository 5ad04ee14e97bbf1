/* Acts on a live queue, which need not be the asker's own: set, pause, resume and cancel. */
#pragma once

#include "daemon/connection/handler.h"

request_handler handle_adjust;
