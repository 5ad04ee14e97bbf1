/* The requests by which a gated process joins its tenant's ledger. */
#pragma once

#include "daemon/connection/object.h"

request_handler ledger_handle_open, ledger_handle_report_slot;
