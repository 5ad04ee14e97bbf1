#include "daemon/connection/context.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

int context_read_hello(struct client *client, const Gpuarb__Hello *hello, int namespace_fd,
                       struct reason *why)
{
    int r = client_copy_name(client->context, hello->context, why);

    if (r < 0)
        return fail_in(why, r, "context");
    client->isolated = hello->isolated || client->daemon->config->policy->isolates_clients;
    if (!*client->context)
        return 0;
    if (hello->isolated)
        return fail(why, -EINVAL, "an isolated connection cannot also name a context");
    client->pid_namespace = identity_pid_namespace(&client->identity, namespace_fd);
    if (!client->pid_namespace)
        return fail(why, -EPERM,
                    "a context's name is private to a pid namespace, and gpuarbd cannot tell "
                    "yours: mount /proc, or let a rule give the name");
    return 0;
}

/* A pid may be reused once its process has exited, even before the daemon has dropped the client.
 */
static bool is_of_same_process(const struct client *earlier, const struct client *client)
{
    struct pollfd exited = { .fd = earlier->pidfd, .events = POLLIN };

    return client->pid != 0 && earlier->pid == client->pid && earlier->tenant == client->tenant &&
           exited.fd >= 0 && poll(&exited, 1, 0) == 0;
}

static uint64_t find_process_id(const struct client *client)
{
    list_for_each (other, &client->daemon->clients, struct client, in_daemon)
        if (other->process_id && is_of_same_process(other, client))
            return other->process_id;
    return client->id;
}

static struct context_key named(enum context_scope scope, const struct tenant *tenant,
                                uint64_t owner, const char *name)
{
    struct context_key key = { scope, tenant, .owner = owner };

    snprintf(key.name, sizeof(key.name), "%s", name);
    return key;
}

bool context_named_key(const struct client *client, struct context_key *key)
{
    const char *by_rule = client->rule->context;

    if (client->isolated || (!by_rule && !*client->context))
        return false;
    if (by_rule && (!*client->context || strcmp(client->context, by_rule) == 0))
        *key = named(CONTEXT_NAMED_BY_RULE, NULL, 0, by_rule);
    else
        *key =
            named(CONTEXT_NAMED_BY_CLIENT, client->tenant, client->pid_namespace, client->context);
    return true;
}

struct context_key context_key_of(struct client *client)
{
    struct context_key key;

    if (!client->process_id)
        client->process_id = find_process_id(client);
    if (context_named_key(client, &key))
        return key;
    if (client->isolated)
        return named(CONTEXT_OF_CONNECTION, client->tenant, client->id, "");
    return named(CONTEXT_OF_PROCESS, client->tenant, client->process_id, "");
}

bool context_keys_equal(const struct context_key *a, const struct context_key *b)
{
    return a->scope == b->scope && a->tenant == b->tenant && a->owner == b->owner &&
           strcmp(a->name, b->name) == 0;
}

bool context_process_has_left(const struct client *dropped)
{
    list_for_each (other, &dropped->daemon->clients, struct client, in_daemon)
        if (other->process_id == dropped->process_id)
            return false;
    return true;
}
