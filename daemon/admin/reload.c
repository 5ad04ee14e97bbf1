#include "daemon/admin/reload.h"

#include <stdlib.h>

#include "base/log.h"
#include "daemon/admin/supervisor.h"
#include "daemon/state/device.h"

/* Reading a file and looking up users can block, so a thread does it, for one reload at a time. */
struct reload {
    uv_work_t work;
    struct list in_server;
    struct server *server;
    struct client *client; /* NULL for a signal */
    uint64_t tag;

    struct config *next;
    int result;
    struct reason why;
};

/*
 * Connections keep their tenants, and queues the terms that they were granted. A tenant that no
 * rule names any more lives on, with the defaults, until its last client goes.
 */
static void apply(struct server *server, const struct config *config)
{
    server->config = config;
    list_for_each (tenant, &server->tenants, struct tenant, in_server)
        tenant_follow(tenant, rules_of_tenant(&config->rules, tenant->name), server->device_count);
    list_for_each_safe (client, &server->clients, struct client, in_server)
        client_judge_again(client);
    for (size_t i = 0; i < server->device_count; i++)
        arbiter_allow_preemption(&server->devices[i].arbiter, config->preemption);
    devices_check_rules(server);
    recorder_is_on(server); /* which takes its memory now, and not as some job ends */
}

static void adopt(struct reload *reload)
{
    struct settings *settings = reload->server->settings;
    Gpuarb__Reloaded reloaded = GPUARB__RELOADED__INIT;
    Gpuarb__Reply reply = GPUARB__REPLY__INIT;
    struct deferred_keys deferred = settings_adopt(settings, reload->next);

    apply(reload->server, settings->current);
    log_info("reloaded %s", settings_source(settings));
    for (size_t i = 0; i < deferred.count; i++)
        log_warning("the new \"%s\" takes effect at the next start", deferred.keys[i]);
    if (!reload->client)
        return;

    reloaded.source = (char *)settings_source(settings);
    reloaded.deferred = (char **)deferred.keys;
    reloaded.n_deferred = deferred.count;
    reply.tag = reload->tag;
    reply.body_case = GPUARB__REPLY__BODY_RELOADED;
    reply.reloaded = &reloaded;
    client_send(reload->client, &reply);
}

static void reject(struct reload *reload)
{
    log_error("keeping the old configuration: %s", reload->why.text);
    if (reload->client)
        client_send_error(reload->client, reload->tag, reload->result, &reload->why);
}

static void read_next(uv_work_t *work)
{
    struct reload *reload = container_of(work, struct reload, work);

    reload->result = settings_read_next(reload->server->settings, &reload->next, &reload->why);
}

static void finish(uv_work_t *work, int status);

static void start(struct reload *reload)
{
    supervisor_reloading(reload->server);
    uv_queue_work(&reload->server->loop, &reload->work, read_next, finish);
}

static void finish(uv_work_t *work, int status)
{
    struct reload *reload = container_of(work, struct reload, work);
    struct server *server = reload->server;

    (void)status;
    if (reload->result == 0)
        adopt(reload);
    else
        reject(reload);
    supervisor_ready(server);

    if (reload->client) {
        if (!reload->client->dropped)
            client_pause(reload->client, false);
        client_unref(reload->client);
    }
    list_remove(&reload->in_server);
    if (!list_empty(&server->reloads))
        start(list_first(&server->reloads, struct reload, in_server));
    free(reload);
}

static int enqueue(struct server *server, struct client *client, uint64_t tag, struct reason *why)
{
    bool idle = list_empty(&server->reloads);
    struct reload *reload = malloc(sizeof(*reload));

    if (!reload)
        return fail_no_memory(why);
    *reload = (struct reload){ .server = server, .client = client, .tag = tag };
    if (client)
        client_pause(client_ref(client), true);
    list_append(&server->reloads, &reload->in_server);
    if (idle)
        start(reload);
    return 0;
}

void server_reload(struct server *server)
{
    struct reason why;

    if (enqueue(server, NULL, 0, &why) < 0)
        log_error("cannot reload: %s", why.text);
}

int handle_reload(struct request *request)
{
    if (!request->client->administers)
        return fail(&request->why, -EPERM, "only an administrator of gpuarbd may reload it");
    return enqueue(request->client->server, request->client, request->tag, &request->why);
}
