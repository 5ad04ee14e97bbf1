/*
 * Lets the clients of a named context use one buffer. An import is a buffer object of its own, with
 * a reference to the exporter's. The memory therefore lasts until every client has finished with
 * it, and stays charged to the exporter's tenant.
 */
#pragma once

#include "daemon/hosted/hosted_object.h"

request_handler buffer_handle_export;
request_handler buffer_handle_import;

/* Answers the request that made the import. If that fails, this releases the import. */
void buffer_announce_import(struct buffer *import);
