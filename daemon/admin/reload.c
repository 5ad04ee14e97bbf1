#include "daemon/admin/reload.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/admin/policy.h"
#include "daemon/admin/recorder.h"
#include "daemon/admin/rematch.h"
#include "daemon/admin/supervisor.h"
#include "daemon/connection/class_sockets.h"
#include "daemon/state/shares.h"
#include "daemon/usage/accounts.h"

/* Reading the file and looking up users can block, so a thread does both, one reload at a time. */
struct reload {
    uv_work_t work;
    struct list in_daemon;
    struct daemon *daemon;
    struct client *client; /* NULL if SIGHUP asked for the reload */
    uint64_t tag;

    struct config next;
    int result;
    struct reason why;
};

/* Queues keep the terms that they were granted, except those that come from a class. */
static void apply(struct daemon *daemon, const struct config *config)
{
    usage_read_all_meters(daemon);
    daemon->config = config;
    for (size_t i = 0; i < daemon->device_count; i++)
        shares_set_aside(&daemon->devices[i], &config->rules);
    rules_apply_again(daemon);
    class_sockets_update(daemon);
    policy_apply_again(daemon);
    for (size_t i = 0; i < daemon->device_count; i++)
        arbiter_allow_preemption(&daemon->devices[i].arbiter, config->preemption);
    devices_check_rules(daemon);
    recorder_is_on(daemon); /* resizes the recorder now, and not when the next job ends */
}

static void adopt(struct reload *reload)
{
    struct settings *settings = reload->daemon->settings;
    Gpuarb__Reloaded reloaded = GPUARB__RELOADED__INIT;
    struct deferred_keys deferred = settings_adopt(settings, &reload->next);
    struct config_warnings *warnings = &settings->current->warnings;
    char *warning_texts[CONFIG_WARNINGS_MAX];

    apply(reload->daemon, settings->current);
    log_info("reloaded %s", settings_source(settings));
    for (size_t i = 0; i < deferred.count; i++)
        log_warning("the new \"%s\" takes effect at the next start", deferred.keys[i]);
    config_warnings_log(warnings);
    if (!reload->client)
        return;

    for (size_t i = 0; i < warnings->count; i++)
        warning_texts[i] = text_make_plain(warnings->list[i].text);
    reloaded.warnings = warning_texts;
    reloaded.n_warnings = warnings->count;
    reloaded.source = (char *)settings_source(settings);
    reloaded.deferred = (char **)deferred.keys;
    reloaded.n_deferred = deferred.count;
    client_send(reload->client, REPLY(reload->tag, RELOADED, .reloaded = &reloaded));
}

static void read_next(uv_work_t *work)
{
    struct reload *reload = container_of(work, struct reload, work);

    reload->result = settings_read(&reload->next, &reload->daemon->settings->flags, &reload->why);
}

static void finish(uv_work_t *work, int status);

static void start(struct reload *reload)
{
    supervisor_reloading(reload->daemon);
    uv_queue_work(&reload->daemon->loop, &reload->work, read_next, finish);
}

static void finish(uv_work_t *work, int status)
{
    struct reload *reload = container_of(work, struct reload, work);
    struct daemon *daemon = reload->daemon;

    (void)status;
    if (reload->result == 0)
        reload->result = devices_check_slots(daemon, &reload->next.rules.classes, &reload->why);
    if (reload->result == 0)
        reload->result = shares_check_rules(daemon, &reload->next.rules, &reload->why);
    if (reload->result == 0) {
        adopt(reload);
    } else {
        log_error("keeping the old configuration: %s", reload->why.text);
        config_free(&reload->next);
    }
    supervisor_ready(daemon);

    if (reload->client) {
        if (reload->result != 0)
            client_send_error(reload->client, reload->tag, reload->result, &reload->why);
        if (!reload->client->dropped)
            client_pause(reload->client, false);
        client_unref(reload->client);
    }
    list_remove(&reload->in_daemon);
    if (!list_empty(&daemon->reloads))
        start(list_first(&daemon->reloads, struct reload, in_daemon));
    free(reload);
}

static int enqueue(struct daemon *daemon, struct client *client, uint64_t tag, struct reason *why)
{
    bool idle = list_empty(&daemon->reloads);
    struct reload *reload = malloc(sizeof(*reload));

    if (!reload)
        return fail_no_memory(why);
    *reload = (struct reload){ .daemon = daemon, .client = client, .tag = tag };
    if (client)
        client_pause(client_ref(client), true);
    list_append(&daemon->reloads, &reload->in_daemon);
    if (idle)
        start(reload);
    return 0;
}

void reload_on_signal(struct daemon *daemon)
{
    struct reason why;

    if (enqueue(daemon, NULL, 0, &why) < 0)
        log_error("cannot reload: %s", why.text);
}

int reload_handle_request(struct request *request)
{
    if (!request->client->administers)
        return fail(&request->why, -EPERM, "only an administrator of gpuarbd may reload it");
    return enqueue(request->client->daemon, request->client, request->tag, &request->why);
}
