/* A pod's cgroup has only its uid. The kubelet's folder of logs has its names, with no API call. */
#pragma once

#include "base/reason.h"

struct pod_name {
    char in_namespace[64], name[254]; /* as long as Kubernetes allows */
};

/* Looks in the folder for an entry NAMESPACE_POD_UID. */
int pod_name_find(const char *folder, const char *uid, struct pod_name *found, struct reason *why);
