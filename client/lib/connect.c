/* Connecting, disconnecting, and handling fork(). */
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/common/run_environment.h"
#include "client/lib/api.h"
#include "client/lib/client.h"
#include "proto/packet.h"

#define HANDSHAKE_TIMEOUT_NS (10 * SEC)

/* Held while a socket is opened or closed, so that no child inherits one that is not listed. */
static pthread_mutex_t clients_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list clients = { &clients, &clients };

static void before_fork(void)
{
    pthread_mutex_lock(&clients_lock);
    list_for_each (client, &clients, gpuarb_client, link)
        pthread_mutex_lock(&client->lock);
}

static void after_fork(void)
{
    list_for_each (client, &clients, gpuarb_client, link)
        pthread_mutex_unlock(&client->lock);
    pthread_mutex_unlock(&clients_lock);
}

/* A child that kept the socket open would hide its parent's death from the daemon. */
static void after_fork_in_child(void)
{
    list_for_each (client, &clients, gpuarb_client, link) {
        if (!client->inherited)
            close(client->channel.socket);
        receipts_close_poll_fd(&client->receipts);
        client->inherited = true;
    }
    after_fork();
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

static gpuarb_client *client_new(void)
{
    gpuarb_client *client = calloc(1, sizeof(*client));

    if (!client)
        return NULL;
    pthread_mutex_init(&client->send_lock, NULL);
    pthread_mutex_init(&client->lock, NULL);
    list_init(&client->link);
    list_init(&client->followers);
    list_init(&client->calls);
    receipts_init(&client->receipts);
    lease_monitor_init(&client->monitor);
    client->channel.socket = -1;
    return client;
}

static void client_free(gpuarb_client *client)
{
    lease_monitor_free(&client->monitor);
    pthread_mutex_lock(&clients_lock);
    list_remove(&client->link);
    channel_close(&client->channel);
    receipts_free(&client->receipts);
    pthread_mutex_unlock(&clients_lock);

    client_drop_objects(client);
    pthread_mutex_destroy(&client->send_lock);
    pthread_mutex_destroy(&client->lock);
    free(client->devices);
    free(client);
}

static int open_socket(gpuarb_client *client, const char *path, struct reason *why)
{
    pthread_mutex_lock(&clients_lock);
    client->channel.socket = socket_connect(path, why);
    if (client->channel.socket >= 0)
        list_append(&clients, &client->link);
    pthread_mutex_unlock(&clients_lock);
    return MIN(client->channel.socket, 0);
}

static void read_device(struct gpuarb_device *device, const Gpuarb__Device *message)
{
    device->cus = message->cus;
    device->cu_granule = message->cu_granule;
    device->priority_levels = message->priority_levels;
    device->memory_bytes = message->memory_bytes;
    api_copy_text(device->backend, sizeof(device->backend), message->backend);
    api_copy_text(device->architecture, sizeof(device->architecture), message->architecture);
    api_copy_text(device->uuid, sizeof(device->uuid), message->uuid);
    api_copy_text(device->name, sizeof(device->name), message->name);
}

static int read_devices(gpuarb_client *client, struct wire_field encoded, struct reason *why)
{
    struct arena *arena = &client->channel.arena;
    const Gpuarb__Welcome *welcome = (Gpuarb__Welcome *)wire_decode(
        &gpuarb__welcome__descriptor, arena, encoded.bytes, encoded.value);

    if (!welcome)
        return fail(why, arena->ran_out ? -ENOMEM : -EPROTO, "cannot read gpuarbd's reply");
    client->devices = calloc(MAX(welcome->n_devices, 1), sizeof(*client->devices));
    if (!client->devices)
        return fail_no_memory(why);
    client->device_count = welcome->n_devices;
    for (size_t i = 0; i < welcome->n_devices; i++)
        read_device(&client->devices[i], welcome->devices[i]);
    return 0;
}

static struct greeting greeting_for(const struct gpuarb_options *options)
{
    struct greeting greeting = { options->name, options->context,
                                 options->flags & GPUARB_ISOLATED };

    if (!greeting.context && !greeting.isolated)
        greeting.context = secure_getenv("GPUARB_CONTEXT");
    if (greeting.context && !*greeting.context)
        greeting.context = NULL;
    return greeting;
}

static int handshake(gpuarb_client *client, const struct gpuarb_options *options,
                     struct reason *why)
{
    const struct greeting greeting = greeting_for(options);
    struct protocol_client *daemon = calloc(1, sizeof(*daemon));
    int r;

    if (!daemon)
        return fail_no_memory(why);
    daemon->socket = client->channel.socket;
    daemon->until = clock_now() + HANDSHAKE_TIMEOUT_NS;
    r = protocol_hello(daemon, &greeting, why);
    if (r == 0)
        r = read_devices(client, daemon->answer, why);
    else if (daemon->disconnected)
        r = fail_in(why, r, "gpuarbd closed the connection");
    client->clock_offset_ns = daemon->clock_offset_ns;
    client->last_tag = daemon->last_tag;
    reply_fragments_clear(&daemon->fragments);
    free(daemon);
    return r;
}

static int connect_with(const struct gpuarb_options *options, gpuarb_client **connected,
                        struct reason *why)
{
    gpuarb_client *client = client_new();
    int r;

    if (!client)
        return fail_no_memory(why);
    r = open_socket(client, options->socket, why);
    if (r == 0)
        r = handshake(client, options, why);
    if (r == 0)
        *connected = client;
    else
        client_free(client);
    return r;
}

int gpuarb_connect(const struct gpuarb_options *options, gpuarb_client **client)
{
    DEFER_CANCELLATION();
    struct gpuarb_options ours = { 0 };
    struct reason why;
    int r = require(client, &why);

    if (r == 0) {
        *client = NULL;
        r = api_struct_import(&ours, sizeof(ours), options, "gpuarb_options", &why);
    }
    if (r == 0)
        r = api_check_flags(ours.flags, GPUARB_ISOLATED, "gpuarb_options", &why);
    run_environment_adopt();
    if (r == 0)
        r = connect_with(&ours, client, &why);
    return api_return(r, &why, "gpuarb_connect(socket=%s, flags=%#x)",
                      ours.socket ? ours.socket : "default", ours.flags);
}

void gpuarb_disconnect(gpuarb_client *client)
{
    DEFER_CANCELLATION();

    /*
     * In a forked child, the channel is never freed: another of the parent's threads may have been
     * in the middle of changing it.
     */
    if (client && client->inherited)
        client_drop_objects(client);
    else if (client)
        client_free(client);
    api_return(0, NULL, "gpuarb_disconnect()");
}

static int get_device(const gpuarb_client *client, uint32_t index, struct gpuarb_device *device,
                      struct reason *why)
{
    int r = client_check(client, why);

    if (r == 0)
        r = require(device, why);
    if (r == 0)
        r = api_struct_check(device, "gpuarb_device", why);
    if (r < 0)
        return r;
    if (index >= client->device_count)
        return fail(why, -ENODEV, "there is no device %u: gpuarbd has %zu", index,
                    client->device_count);
    api_struct_export(device, &client->devices[index], sizeof(*device));
    return 0;
}

int gpuarb_device_get(gpuarb_client *client, uint32_t index, struct gpuarb_device *device)
{
    DEFER_CANCELLATION();
    struct reason why;

    return api_return(get_device(client, index, device, &why), &why, "gpuarb_device_get(index=%u)",
                      index);
}
