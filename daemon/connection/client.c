#include "daemon/connection/client.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/attribute.h"
#include "base/closer.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/connection/client_class.h"
#include "daemon/connection/exchange.h"
#include "daemon/connection/object.h"
#include "daemon/state/gated_memory.h"
#include "daemon/state/process.h"

enum {
    EXITS_PER_TURN = 32,
};

struct client *client_ref(struct client *client)
{
    client->refs++;
    return client;
}

void client_unref(struct client *client)
{
    if (--client->refs > 0)
        return;
    map_clear(&client->jobs);
    failures_clear(&client->failures);
    map_clear(&client->imports);
    free(client->ended_imports);
    exchange_unref(client->exchange);
    record_account_unref(client->cursor.account);
    run_unpin(client->run);
    tenant_unref(client->tenant);
    identity_clear(&client->identity);
    free(client);
}

static void on_closed(uv_handle_t *handle)
{
    client_unref(handle->data);
}

static void hang_up(struct client *client, int error, const struct reason *why)
{
    uv_close((uv_handle_t *)&client->poll, on_closed);
    if (client->pidfd >= 0)
        epoll_ctl(client->daemon->exits_fd, EPOLL_CTL_DEL, client->pidfd, NULL);
    close_later(client->pidfd);

    /* Queued replies are sent before the error, if there is room for them. */
    outbox_flush(&client->outbox, client->fd, &client->rings.out);
    client_reject(client->fd, error, why);
    outbox_clear(&client->outbox);
    quota_refund(client->tenant, QUOTA_JOB_MEMORY, client->unread_bytes);
    ring_pair_close(&client->rings);
}

static void disconnect(struct client *client, int error, const struct reason *why)
{
    client->dropped = true;
    client->service_class = NULL; /* a reload would free it unnoticed */
    list_remove(&client->in_polled);
    list_remove(&client->in_unflushed);
    if (client->fd >= 0)
        hang_up(client, error, why);
}

static bool tear_down(struct chore *chore)
{
    struct client *client = container_of(chore, struct client, teardown);
    struct object *object = list_pop(&client->handles, struct object, in_handles);

    if (!client->dropped)
        disconnect(client, 0, NULL);
    if (object) {
        object_release(map_remove(&client->objects, object->id));
        return true;
    }
    map_clear(&client->objects);
    list_remove(&client->in_daemon);
    gated_memory_forget(client->tenant, client);
    client->daemon->client_ops->dropped(client);
    run_unref(client->run);
    quota_refund(client->tenant, QUOTA_CONNECTIONS, 1);
    client_unref(client);
    return false;
}

void client_drop(struct client *client, int error, const struct reason *why)
{
    if (!client->dropped)
        disconnect(client, error, why);
    if (client->leaving)
        return;
    client->leaving = true;
    /*
     * A paused client's request may be in a chore, which uses the client's rule. A reload updates
     * that rule only until the teardown, so the teardown must come after that chore.
     */
    if (client->pauses)
        chore_defer(&client_ref(client)->teardown, client->tenant, tear_down);
    else
        chore_start(&client_ref(client)->teardown, client->tenant, tear_down);
}

void client_drop_later(struct client *client)
{
    uv_poll_stop(&client->poll);
    if (client->leaving)
        return;
    client->leaving = true;
    chore_defer(&client_ref(client)->teardown, client->tenant, tear_down);
}

void clients_drop_all(struct daemon *daemon)
{
    list_for_each_safe (client, &daemon->clients, struct client, in_daemon)
        client_drop(client, 0, NULL);
}

/*
 * libuv would deliver any number of exits in one turn, so the pidfds have an epoll descriptor of
 * their own. A client that is dropped here is freed only later, by on_closed().
 */
static void on_exits(uv_poll_t *handle, int status, int events)
{
    const struct daemon *daemon = handle->loop->data;
    struct epoll_event exits[EXITS_PER_TURN];
    int count = epoll_wait(daemon->exits_fd, exits, ARRAY_SIZE(exits), 0);

    (void)status;
    (void)events;
    for (int i = 0; i < count; i++)
        client_note_hang_up(exits[i].data.ptr);
}

int clients_watch_exits(struct daemon *daemon, struct reason *why)
{
    daemon->exits_fd =
        process_watch_fd(&daemon->loop, &daemon->exits, epoll_create1(EPOLL_CLOEXEC), on_exits);
    return daemon->exits_fd < 0 ? fail_errno(why, "cannot watch the clients' processes") : 0;
}

/* A forked child can keep the socket open after the client's process has exited. */
static void watch_process(struct client *client)
{
    struct epoll_event event = { EPOLLIN | EPOLLONESHOT, .data.ptr = client };

    client->pidfd = identity_open_pidfd(&client->identity);
    if (client->pidfd >= 0 &&
        epoll_ctl(client->daemon->exits_fd, EPOLL_CTL_ADD, client->pidfd, &event) < 0) {
        close_later(client->pidfd);
        client->pidfd = -1;
    }
}

/* On success the client owns what the identity holds, and takes a reference to the tenant. */
static int create(struct tenant *tenant, const struct peer_identity *identity,
                  const struct rule_match *match, struct client **created, struct reason *why)
{
    struct daemon *daemon = tenant->daemon;
    int fd = identity->socket, r = quota_check(tenant, QUOTA_CONNECTIONS, 1, why);
    struct client *client;

    if (r < 0)
        return r;
    client = calloc(1, sizeof(*client));
    if (!client || (fd >= 0 && uv_poll_init(&daemon->loop, &client->poll, fd) < 0)) {
        free(client);
        return fail_no_memory(why);
    }
    quota_charge(tenant, QUOTA_CONNECTIONS, 1);
    client->daemon = daemon;
    client->id = daemon_new_id(daemon);
    client->tenant = tenant_ref(tenant);
    client->identity = *identity;
    client->pid = identity->peer.pid;
    client->rule = match->rule;
    client->administers = match->administers;
    client->fd = fd;
    list_append(&daemon->clients, &client->in_daemon);
    list_init(&client->in_polled);
    list_init(&client->in_unflushed);
    list_init(&client->pages);
    list_init(&client->handles);
    outbox_init(&client->outbox);
    *created = client_ref(client);
    return 0;
}

/*
 * Finding a process's container takes several reads of /proc, so a connection takes the answer from
 * the previous connection if the same process still has that open. An exec() would have closed it.
 */
static void inherit_container(struct peer_identity *identity, const struct daemon *daemon)
{
    const struct client *previous = list_last(&daemon->clients, struct client, in_daemon);
    struct pollfd ended[2];

    if (!previous || !previous->identity.knows_container || previous->leaving || previous->fd < 0 ||
        previous->pidfd < 0 || previous->pid != identity->peer.pid)
        return;
    ended[0] = (struct pollfd){ .fd = previous->pidfd, .events = POLLIN };
    ended[1] = (struct pollfd){ .fd = previous->fd, .events = POLLRDHUP };
    if (poll(ended, ARRAY_SIZE(ended), 0) != 0)
        return;
    identity->knows_container = true;
    identity->in_our_container = previous->identity.in_our_container;
    identity->proc_pid = previous->identity.proc_pid;
}

static int find_match(const struct daemon *daemon, struct peer_identity *identity,
                      const char *socket_class, struct rule_match *match, struct reason *why)
{
    const struct rules *rules = &daemon->config->rules;

    return *socket_class ? rules_match_in_class(rules, identity, socket_class, match, why)
                         : rules_match(rules, identity, match, why);
}

static int admit(struct daemon *daemon, int fd, const char *socket_class, const struct ucred *peer,
                 struct client **client, struct reason *why)
{
    struct peer_identity identity = { .peer = *peer, .socket = fd };
    struct rule_match match;
    int r;

    inherit_container(&identity, daemon);
    r = find_match(daemon, &identity, socket_class, &match, why);
    if (r < 0) {
        log_warning("refused pid %d of uid %u: %s", peer->pid, peer->uid, why->text);
    } else {
        struct tenant *tenant = tenant_for(daemon, &match);

        r = tenant ? create(tenant, &identity, &match, client, why) : fail_no_memory(why);
        if (tenant)
            tenant_unref(tenant);
    }
    if (r != 0) {
        identity_clear(&identity);
        return r;
    }
    snprintf((*client)->socket_class, sizeof((*client)->socket_class), "%s", socket_class);
    client_choose_class(*client, why);
    return 0;
}

int client_open(struct daemon *daemon, const struct ucred *peer, struct client **client,
                struct reason *why)
{
    return admit(daemon, -1, "", peer, client, why);
}

bool client_match_rule_again(struct client *client, struct rule_match *match)
{
    struct reason why;
    int r;

    if (client->leaving) { /* its process may be gone, but the old rule is about to be freed */
        client->rule = client->tenant->rule;
        client->service_class = NULL;
        return false;
    }
    r = find_match(client->daemon, &client->identity, client->socket_class, match, &why);
    client->rule = match->rule;
    client->administers = r == 0 && match->administers;
    if (r < 0)
        client_drop(client, r, &why);
    else
        client_choose_class(client, &why);
    return r == 0;
}

int client_accept(struct daemon *daemon, int fd, const char *socket_class, struct reason *why)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    struct client *client;
    int r;

    if (process_fd_is_reserved(fd))
        return fail(why, -EMFILE, OUT_OF_DESCRIPTORS);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return fail_errno(why, "cannot tell who you are");
    r = admit(daemon, fd, socket_class, &peer, &client, why);
    if (r != 0)
        return r;
    client->poll.data = client;
    watch_process(client);
    client_watch_socket(client);
    return 0;
}

int client_copy_name(char name[NAME_MAX_BYTES + 1], const char *chosen, struct reason *why)
{
    if (strlen(chosen) > NAME_MAX_BYTES)
        return fail(why, -ENAMETOOLONG, "a name takes at most %d bytes", NAME_MAX_BYTES);
    if (!text_is_plain(chosen))
        return fail(why, -EINVAL, "a name must be UTF-8 without control characters");
    snprintf(name, NAME_MAX_BYTES + 1, "%s", chosen);
    return 0;
}

int client_join_run(struct client *client, const Gpuarb__Run *named, struct reason *why)
{
    const struct written_contract *written = &client->written;
    struct run_description run = {
        .subject = { SUBJECT_RUN, .uid = client->identity.peer.uid },
        .contract = written->terms,
        .leader_pid = (pid_t)named->leader,
    };

    if (strspn(named->id, "0123456789abcdef") != RUN_ID_LENGTH || named->id[RUN_ID_LENGTH])
        return fail(why, -EINVAL, "$GPUARB_RUN is not as `gpuarbctl run` sets it");
    if (client->service_class)
        terms_copy(&run.contract, &client->service_class->contract,
                   ~(written->given | terms_shared_in_run()));
    memcpy(run.name, written->name, sizeof(run.name));
    memcpy(run.subject.name, named->id, RUN_ID_LENGTH);
    memcpy(run.subject.tenant, client->tenant->name, sizeof(run.subject.tenant));
    client->run = run_get(client->tenant, &run);
    if (!client->run)
        return fail_no_memory(why);
    run_pin(client->run); /* the teardown releases the reference, but a buffer can outlive that */
    return 0;
}

void client_name_after_process(struct client *client)
{
    attribute_read(client->name, sizeof(client->name), "/proc/%d/comm", client->pid);
    client->name[strcspn(client->name, "\n")] = '\0';
    text_make_plain(client->name);
}
