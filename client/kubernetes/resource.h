/*
 * Offers one class to the kubelet as the resource gpuarb.io/CLASS, with a device for each slot on
 * each GPU. The kubelet finds the resource's socket in its registry, and again after each restart.
 */
#pragma once

#include <dirent.h>
#include <uv.h>

#include "base/list.h"
#include "client/kubernetes/allocation.h"

/* What all resources of a node share. */
struct node_offer {
    uv_loop_t *loop;
    const char *registry; /* the folder in which the kubelet looks for plugins' sockets */
    struct allocation_settings settings;
    const Gpuarb__Status *status; /* the daemon's last answer */
    bool daemon_answers;
    struct list resources;
};

/*
 * Locks the registry against a second plugin until closedir(), and removes the sockets that a dead
 * plugin has left. Returns NULL after an error.
 */
DIR *registry_claim(const char *registry, struct reason *why);

/* Call after every change to the offer. It opens and closes resources, and tells the kubelet. */
int resources_update(struct node_offer *offer, struct reason *why);

void resources_close(struct node_offer *offer);
