#include "daemon/lease/shim.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/log.h"
#include "daemon/state/device.h"
#include "daemon/state/process.h"
#include "proto/packet.h"

#define CONTROL_PATH "/dev/" SHIM_CONTROL

enum {
    STATES_PER_TURN = 32
};

struct shim_caller {
    struct client *client;
    uint64_t queues[SHIM_LOCKS]; /* a queue's handle for each place that the process has used */
};

void shim_answer(const struct shim *shim, const __u64 tickets[SHIM_LOCKS], int result)
{
    for (unsigned lock = 0; shim->control >= 0 && lock < SHIM_LOCKS; lock++) {
        const struct shim_answer answer = { tickets[lock], result };

        if (answer.ticket && write(shim->control, &answer, sizeof(answer)) < 0)
            log_warning("cannot answer the kernel module: %s", strerror(errno));
    }
}

bool shim_is_running(const struct shim *shim, __u64 process)
{
    return ioctl(shim->control, SHIM_IS_RUNNING, &process) > 0;
}

static void free_caller(struct shim_caller *caller)
{
    client_drop(caller->client, 0, NULL);
    client_unref(caller->client);
    free(caller);
}

static int add_caller(struct shim *shim, const struct shim_state *state, struct shim_caller **added,
                      struct reason *why)
{
    const struct ucred peer = { (pid_t)state->pid, state->uid, state->gid };
    struct shim_caller *caller = calloc(1, sizeof(*caller));
    int r = caller ? client_open(shim->daemon, &peer, &caller->client, why) : fail_no_memory(why);

    if (r != 0) {
        free(caller);
        return r;
    }
    if (map_put(&shim->callers, state->id, caller) < 0) {
        free_caller(caller);
        return fail_no_memory(why);
    }
    client_name_after_process(caller->client);
    *added = caller;
    return 0;
}

/* The reason is logged, because the process's ioctl can return only an errno. */
static void refuse(struct shim *shim, const struct shim_state *state, int error,
                   const struct reason *why)
{
    log_warning("refused a lock to pid %u of uid %u: %s", state->pid, state->uid, why->text);
    shim_answer(shim, state->tickets, error);
}

/* Clears the tickets of all other places. Returns whether any ticket remains. */
static bool keep_tickets_for(const struct shim *shim, unsigned place, struct shim_state *state)
{
    bool any = false;

    for (unsigned lock = 0; lock < SHIM_LOCKS; lock++) {
        if (shim->place_of[lock] != place)
            state->tickets[lock] = 0;
        any |= state->tickets[lock] != 0;
    }
    return any;
}

static void follow_place(struct shim *shim, struct shim_caller *caller, unsigned place,
                         struct shim_state state)
{
    uint64_t *queue = &caller->queues[place];
    struct reason why;
    int r = 0;

    if (keep_tickets_for(shim, place, &state) && !*queue)
        r = shim_lease_open(shim, caller->client, place, queue, &why);
    if (*queue)
        r = shim_lease_follow(caller->client, *queue, &state, &why);
    if (r < 0)
        refuse(shim, &state, r, &why);
}

static void follow(struct shim *shim, const struct shim_state *state)
{
    static const __u64 none[SHIM_LOCKS];
    struct shim_caller *caller = map_get(&shim->callers, state->id);
    struct reason why;
    int r;

    if (!caller && memcmp(state->tickets, none, sizeof(none)) == 0)
        return;
    r = caller ? 0 : add_caller(shim, state, &caller, &why);
    if (r != 0) {
        refuse(shim, state, r, &why);
        return;
    }
    for (unsigned place = 0; place < SHIM_LOCKS && !caller->client->dropped; place++)
        follow_place(shim, caller, place, *state);
    if (state->gone || caller->client->dropped) {
        map_remove(&shim->callers, state->id);
        free_caller(caller);
    }
}

static void on_states(uv_poll_t *handle, int status, int events)
{
    struct shim *shim = container_of(handle, struct shim, poll);
    struct shim_state states[STATES_PER_TURN];
    ssize_t size = read(shim->control, states, sizeof(states));

    (void)status;
    (void)events;
    for (ssize_t i = 0; i < size / (ssize_t)sizeof(*states); i++)
        follow(shim, &states[i]);
    shim->daemon->active_ns = clock_now();
}

static void stop_polling(uv_poll_t *poll, int *fd)
{
    if (*fd < 0)
        return;
    uv_close((uv_handle_t *)poll, NULL);
    close(*fd);
    *fd = -1;
}

static void try_to_attach(struct shim *shim)
{
    shim->control = process_watch_fd(&shim->daemon->loop, &shim->poll,
                                     open(CONTROL_PATH, O_RDWR | O_CLOEXEC), on_states);
    if (shim->control >= 0) {
        log_info("serving the kernel module's locks");
        stop_polling(&shim->dev_poll, &shim->dev_watch);
    } else if (errno == EPERM) {
        log_warning("the sandbox predates %s: restart gpuarbd to serve its locks", CONTROL_PATH);
    } else if (errno != ENOENT) {
        log_warning("not serving locks yet: cannot open %s: %s", CONTROL_PATH, strerror(errno));
    }
}

/* The module may be loaded after the daemon starts, and udev grants access a moment after that. */
static void on_dev_change(uv_poll_t *handle, int status, int events)
{
    struct shim *shim = container_of(handle, struct shim, dev_poll);
    _Alignas(struct inotify_event) char changes[4096];
    ssize_t size = read(shim->dev_watch, changes, sizeof(changes));

    (void)status;
    (void)events;
    if (size > 0 && memmem(changes, (size_t)size, SHIM_CONTROL, sizeof(SHIM_CONTROL)))
        try_to_attach(shim);
}

static int find_place(struct shim *shim, unsigned lock, struct reason *why)
{
    const struct lock_targets *configured = &shim->daemon->config->locks;
    struct lock_target *place = &shim->places[lock];
    struct device *device = &shim->daemon->devices[lock % shim->daemon->device_count];
    int r;

    if (configured->count) {
        const struct lock_target *given = &configured->list[lock % configured->count];

        r = device_find_configured(shim->daemon, given->device, &device, why);
        if (r < 0)
            return r;
        if (cu_set_next(&given->cus, device->info.cus.count) < CU_MAX)
            return fail(why, -ERANGE, "device %u has only %u CUs", device->index,
                        device->info.cus.count);
        place->cus = given->cus;
    }
    snprintf(place->device, sizeof(place->device), "%u", device->index);
    return 0;
}

/*
 * Locks with the same CUs share a place. Locks that overlap only in part are refused, because a
 * process that took both would wait for itself.
 */
static int share_place(struct shim *shim, unsigned lock, struct reason *why)
{
    const struct lock_target *place = &shim->places[lock];

    for (unsigned earlier = 0;; earlier++) {
        const struct lock_target *other = &shim->places[earlier];

        shim->place_of[lock] = earlier;
        if (strcmp(place->device, other->device) != 0)
            continue;
        if (cu_set_equal(&place->cus, &other->cus))
            return 0;
        if (!cu_set_count(&place->cus) || !cu_set_count(&other->cus) ||
            cu_set_intersects(&place->cus, &other->cus))
            return fail(why, -EINVAL, "it shares some of its CUs with lock %u, but not all",
                        earlier);
    }
}

int shim_open(struct shim *shim, struct daemon *daemon, const char *socket_path, struct reason *why)
{
    *shim = (struct shim){ .daemon = daemon, .control = -1, .dev_watch = -1 };
    for (unsigned lock = 0; lock < SHIM_LOCKS; lock++) {
        int r = find_place(shim, lock, why);

        if (r == 0)
            r = share_place(shim, lock, why);
        if (r < 0)
            return fail_in(why, r, "locks[%u]", lock);
    }
    if (!daemon->config->locks.count && strcmp(socket_path, SYSTEM_SOCKET) != 0)
        return 0;

    shim->dev_watch =
        process_watch_fd(&daemon->loop, &shim->dev_poll, inotify_init1(IN_CLOEXEC), on_dev_change);
    if (shim->dev_watch < 0 ||
        inotify_add_watch(shim->dev_watch, "/dev", IN_CREATE | IN_ATTRIB) < 0)
        log_warning("cannot watch /dev for the kernel module: %s", strerror(errno));
    try_to_attach(shim);
    return 0;
}

void shim_close(struct shim *shim)
{
    struct shim_caller *caller;

    stop_polling(&shim->dev_poll, &shim->dev_watch);
    stop_polling(&shim->poll, &shim->control);
    for (size_t cursor = 0; (caller = map_next(&shim->callers, &cursor));)
        free_caller(caller);
    map_clear(&shim->callers);
}
