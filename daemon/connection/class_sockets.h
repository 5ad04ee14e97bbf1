/*
 * Each class has a socket, and whoever connects through that socket has the class. The sockets lie
 * in PARENT/CLASS/, where only root and the daemon can enter PARENT, so others reach a socket only
 * through a mount that root has made. The daemon never removes a folder, because a container's
 * mount would go on showing the removed one.
 */
#pragma once

#include "daemon/connection/listener.h"

/* Decides where the sockets go, and opens them. */
void class_sockets_open(struct daemon *daemon, const char *main_socket);

/* Opens and closes sockets to suit the configuration. A socket that fails to open is logged. */
void class_sockets_update(struct daemon *daemon);

void class_sockets_close(struct daemon *daemon);

/* Returns the folder of the class's socket, or "" if the class has no socket. */
const char *class_socket_folder(const struct daemon *daemon, const char *class_name);
