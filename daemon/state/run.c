#include "daemon/state/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/closer.h"
#include "daemon/state/ancestry.h"
#include "daemon/state/device.h"
#include "daemon/state/gated_memory.h"
#include "daemon/state/process.h"

static struct tenant_run *find(const struct list *runs, const struct run_description *wanted)
{
    list_for_each (run, runs, struct tenant_run, in_daemon)
        if (run->is_class == wanted->is_class &&
            strcmp(run->subject.name, wanted->subject.name) == 0 &&
            strcmp(run->subject.tenant, wanted->subject.tenant) == 0)
            return run;
    return NULL;
}

static struct tenant_run *create(struct daemon *daemon, const struct run_description *description)
{
    struct tenant_run *run = calloc(1, sizeof(*run) + daemon->device_count * sizeof(void *));

    if (!run)
        return NULL;
    run->daemon = daemon;
    list_init(&run->in_daemon);
    list_init(&run->ranks.members);
    run->number = daemon_new_id(daemon);
    run->subject = description->subject;
    memcpy(run->name, description->name, sizeof(run->name));
    run->contract = description->contract;
    run->leader_pid = description->leader_pid;
    run->is_class = description->is_class;
    run->adjustment = run->is_class ? NULL : adjustment_find(daemon, &run->subject);
    if (run->adjustment)
        terms_copy(&run->contract, &run->adjustment->contract, run->adjustment->given);
    return run;
}

static void forget(struct tenant_run *run)
{
    for (size_t i = 0; i < run->daemon->device_count; i++)
        free(run->on_device[i]);
    adjustment_unref(run->daemon, run->adjustment);
    list_remove(&run->in_daemon);
    free(run);
}

struct tenant_run *run_get(struct tenant *tenant, const struct run_description *description)
{
    struct daemon *daemon = tenant->daemon;
    struct tenant_run *run = find(&daemon->runs, description);

    if (run)
        return run_ref(run);
    run = find(&daemon->idle_runs, description);
    if (!run)
        run = create(daemon, description);
    if (!run)
        return NULL;
    run->tenant = tenant_ref(tenant);
    list_move_to_end(&daemon->runs, &run->in_daemon);
    return run_ref(run);
}

struct tenant_run *run_ref(struct tenant_run *run)
{
    run->refs++;
    return run;
}

/* A tenant's many short runs displace its own idle runs, and so erase no other tenant's debts. */
static void forget_surplus(const struct list *idle, const char *tenant)
{
    struct tenant_run *oldest = NULL;
    size_t own = 0, all = 0;

    list_for_each (run, idle, struct tenant_run, in_daemon) {
        all++;
        if (!run->is_class && strcmp(run->subject.tenant, tenant) == 0 && own++ == 0)
            oldest = run;
    }
    if (own > TENANT_IDLE_RUNS_MAX)
        forget(oldest);
    else if (all > IDLE_RUNS_MAX)
        forget(list_first(idle, struct tenant_run, in_daemon));
}

static void become_idle(struct tenant_run *run)
{
    struct list *idle = &run->daemon->idle_runs;

    tenant_unref(run->tenant);
    run->tenant = NULL;
    list_move_to_end(idle, &run->in_daemon);
    forget_surplus(idle, run->subject.tenant);
}

void run_unref(struct tenant_run *run)
{
    if (!run || --run->refs > 0)
        return;
    for (size_t i = 0; i < run->daemon->device_count; i++)
        if (run_group(run, i))
            arbiter_close_group(run->on_device[i]);
    run->leader_sought = false;
    if (!run->pins)
        become_idle(run);
}

struct tenant_run *run_pin(struct tenant_run *run)
{
    run->pins++;
    return run;
}

void run_unpin(struct tenant_run *run)
{
    if (run && --run->pins == 0 && !run->refs)
        become_idle(run);
}

/* Groups */

int run_open_group(struct tenant_run *run, size_t device, struct reason *why)
{
    struct arbiter_group **group = &run->on_device[device];

    if (!*group)
        *group = calloc(1, sizeof(**group));
    if (!*group)
        return fail_no_memory(why);
    (*group)->name = run->name;
    return arbiter_open_group(&run->daemon->devices[device].arbiter, *group,
                              &run->tenant->on_device[device], &run->contract, why);
}

bool run_has_begun(const struct tenant_run *run)
{
    if (run->is_class)
        return false;
    for (size_t i = 0; i < run->daemon->device_count; i++)
        if (run_group(run, i))
            return true;
    return run->memory_users;
}

Gpuarb__Contract *run_describe_contract(struct tenant_run *run, Gpuarb__Contract *message,
                                        Gpuarb__CuMask *mask)
{
    gpuarb__contract__init(message);
    contract_to_message(&run->contract, message, mask);
    message->name = run->name;
    return message;
}

int run_amend(struct tenant_run *run, const struct contract *contract, struct reason *why)
{
    for (size_t i = 0; i < run->daemon->device_count; i++) {
        int r = run_group(run, i) ? arbiter_amend_group(run->on_device[i], contract, why) : 0;

        if (r == 0)
            continue;
        while (i-- > 0)
            if (run_group(run, i))
                arbiter_amend_group(run->on_device[i], &run->contract, &(struct reason){ "" });
        return r;
    }
    run->contract = *contract;
    gated_memory_write_limits(run->tenant);
    return 0;
}

/* Leaders */

struct run_leader {
    uv_poll_t poll; /* poll.data points to the run */
    int pidfd;
};

static void free_leader(uv_handle_t *handle)
{
    free(container_of((uv_poll_t *)handle, struct run_leader, poll));
}

static void release_leader(struct tenant_run *run)
{
    uv_close((uv_handle_t *)&run->leader->poll, free_leader);
    close_later(run->leader->pidfd);
    run->leader = NULL;
    quota_refund(run->tenant, QUOTA_DESCRIPTORS, 1);
    run_unref(run);
}

static void on_leader_exit(uv_poll_t *handle, int status, int events)
{
    struct tenant_run *run = handle->data;

    (void)status;
    (void)events;
    run->leader_pid = 0;
    release_leader(run);
}

void run_watch_leader(struct tenant_run *run, pid_t member)
{
    struct run_leader *leader;
    int pidfd;

    if (run->leader_sought || !quota_left(run->tenant, QUOTA_DESCRIPTORS))
        return;
    run->leader_sought = true;
    pidfd = ancestry_open_pidfd(member, run->leader_pid);
    leader = pidfd < 0 || process_fd_is_reserved(pidfd) ? NULL : malloc(sizeof(*leader));
    if (!leader) {
        close_later(pidfd);
        return;
    }
    leader->pidfd = process_watch_fd(&run->daemon->loop, &leader->poll, pidfd, on_leader_exit);
    if (leader->pidfd < 0) {
        free(leader);
        return;
    }
    quota_charge(run->tenant, QUOTA_DESCRIPTORS, 1);
    leader->poll.data = run_ref(run);
    run->leader = leader;
}

void runs_release_leaders(struct daemon *daemon, const struct tenant *tenant)
{
    list_for_each_safe (run, &daemon->runs, struct tenant_run, in_daemon)
        if (run->leader && (!tenant || run->tenant == tenant))
            release_leader(run);
}

static void rename_in(const struct list *runs, const char *from, const char *to)
{
    list_for_each (run, runs, struct tenant_run, in_daemon)
        if (strcmp(run->subject.tenant, from) == 0)
            snprintf(run->subject.tenant, sizeof(run->subject.tenant), "%s", to);
}

void runs_rename_tenant(struct daemon *daemon, const char *from, const char *to)
{
    rename_in(&daemon->runs, from, to);
    rename_in(&daemon->idle_runs, from, to);
}

void runs_free_idle(struct daemon *daemon)
{
    list_for_each_safe (run, &daemon->idle_runs, struct tenant_run, in_daemon)
        forget(run);
}
