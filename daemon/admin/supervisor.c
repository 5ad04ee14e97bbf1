#include "daemon/admin/supervisor.h"

#include <systemd/sd-daemon.h>

#include "daemon/state/device.h"
#include "daemon/state/tenant.h"

/*
 * systemd waits this much longer than the daemon's own timeouts, so that the daemon reports what
 * took too long.
 */
#define GRACE_NS (10 * SEC)

enum {
    PROBES_MAX = 3, /* hip, cuda and cpu */
    FEEDS_PER_TIMEOUT = 3,
};

static void extend_timeout(int64_t ns)
{
    sd_notifyf(false, "EXTEND_TIMEOUT_USEC=%jd", (intmax_t)((ns + GRACE_NS) / USEC));
}

static void report(const struct daemon *daemon, const char *news)
{
    const struct device *first = &daemon->devices[0];
    uintmax_t jobs = tenants_pending_jobs(daemon), clients = list_length(&daemon->clients);

    if (daemon->draining)
        sd_notifyf(false, "%s\nSTATUS=Draining; jobs left: %ju", news, jobs);
    else
        sd_notifyf(false, "%s\nSTATUS=Serving %s (%s); devices: %zu, clients: %ju, jobs: %ju", news,
                   first->info.name, first->backend, daemon->device_count, clients, jobs);
}

static void feed_watchdog(uv_timer_t *timer)
{
    report(timer->loop->data, "WATCHDOG=1");
}

void supervisor_starting(const struct daemon *daemon)
{
    sd_notify(false, "STATUS=Looking for devices");
    extend_timeout(PROBES_MAX * daemon->config->driver_timeout_ns);
}

void supervisor_started(struct daemon *daemon, uv_timer_t *watchdog)
{
    uint64_t timeout_us, every_ms;

    supervisor_ready(daemon);
    if (sd_watchdog_enabled(true, &timeout_us) <= 0)
        return;
    every_ms = MAX(timeout_us / 1000 / FEEDS_PER_TIMEOUT, 1);
    uv_timer_init(&daemon->loop, watchdog);
    uv_timer_start(watchdog, feed_watchdog, every_ms, every_ms);
}

void supervisor_reloading(const struct daemon *daemon)
{
    if (!daemon->draining)
        sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%jd", (intmax_t)(clock_now() / USEC));
}

void supervisor_ready(const struct daemon *daemon)
{
    if (!daemon->draining)
        report(daemon, "READY=1");
}

void supervisor_stopping(const struct daemon *daemon)
{
    report(daemon, "STOPPING=1");
    extend_timeout(daemon->config->stop_timeout_ns);
}
