#include "daemon/usage/accounts.h"

#include <string.h>

#include "base/log.h"
#include "daemon/usage/file.h"
#include "daemon/usage/query.h"

#define SAVE_EVERY_NS (30 * SEC)
#define SAMPLE_EVERY_NS SEC

enum {
    METERS_PER_TURN = 32,
    UNSAVED_MAX = 4 * USAGE_NAMES_MAX,
};

/* The thread */

/* While the disk fails, usage is kept by the hour for as long as there is room for that. */
static void keep_unsaved(struct usage_accounts *accounts, struct usage_table *readings)
{
    const int64_t hour_ms = 3600 * SEC / MSEC;
    struct usage_table *unsaved = &accounts->unsaved;

    list_for_each (entry, &readings->entries, struct usage_entry, in_table) {
        int64_t hour = unsaved->by_hash.count < UNSAVED_MAX ? entry->record.start_ms / hour_ms : 0;

        if (usage_table_add_within(unsaved, UNSAVED_MAX, hour, &entry->record) < 0)
            log_warning("some usage is not recorded: out of memory");
    }
    usage_table_clear(readings);
}

static void save(struct usage_accounts *accounts, bool sync)
{
    struct reason why = { "" };

    if (list_empty(&accounts->unsaved.entries))
        return;
    if (usage_file_append(accounts->path, &accounts->unsaved, usage_time_ms(clock_now()), sync,
                          &why) == 0) {
        usage_table_clear(&accounts->unsaved);
        why.text[0] = '\0';
    } else if (strcmp(why.text, accounts->failure.text) != 0) {
        log_warning("usage is kept only in memory: %s", why.text);
    }
    accounts->failure = why;
}

static void do_work(uv_work_t *work)
{
    struct usage_accounts *accounts = container_of(work, struct usage_accounts, work);

    keep_unsaved(accounts, accounts->handed);
    if (accounts->saves)
        save(accounts, true);
    if (accounts->query)
        usage_query_run(accounts->query, accounts->path, &accounts->unsaved);
}

/* The event loop */

static void finish_work(uv_work_t *work, int status)
{
    struct usage_accounts *accounts = container_of(work, struct usage_accounts, work);

    (void)status;
    accounts->phase = ACCOUNTS_IDLE;
    if (accounts->save_ns == NEVER && !list_empty(&accounts->unsaved.entries))
        accounts->save_ns = clock_now() + SAVE_EVERY_NS;
    if (accounts->query)
        usage_query_answer(accounts->query, accounts->failure.text);
}

/* Tenants take turns, so that a tenant's many queries delay another's by only one. */
static struct usage_query *take_query(struct usage_accounts *accounts)
{
    struct usage_query *next;
    struct list later;

    while ((next = list_pop(&accounts->waiting, struct usage_query, in_waiting)) &&
           next->reply.client->dropped)
        usage_query_answer(next, "");
    list_init(&later);
    list_for_each_safe (query, &accounts->waiting, struct usage_query, in_waiting)
        if (next && query->reply.client->tenant == next->reply.client->tenant)
            list_move_to_end(&later, &query->in_waiting);
    list_splice(&accounts->waiting, &later);
    return next;
}

static void begin_round(struct usage_accounts *accounts, int64_t now)
{
    accounts->phase = ACCOUNTS_READING_METERS;
    accounts->query = take_query(accounts);
    accounts->saves = now >= accounts->save_ns;
    if (accounts->saves)
        accounts->save_ns = NEVER;
    list_splice(&accounts->unread, &accounts->meters.active);
    usage_sample_gated_memory(accounts->daemon);
}

static void continue_round(struct usage_accounts *accounts)
{
    for (int i = 0; i < METERS_PER_TURN && !list_empty(&accounts->unread); i++)
        usage_meter_read(list_first(&accounts->unread, struct usage_meter, in_active));
    if (!list_empty(&accounts->unread))
        return;
    accounts->handed = accounts->meters.readings;
    accounts->meters.readings = &accounts->tables[accounts->handed == &accounts->tables[0]];
    accounts->phase = ACCOUNTS_IN_THREAD;
    uv_queue_work(&accounts->daemon->loop, &accounts->work, do_work, finish_work);
}

int64_t usage_accounts_run(struct usage_accounts *accounts, int64_t now)
{
    struct usage_meters *meters = &accounts->meters;
    int64_t sample_ns;

    if (meters->sampled_ns && now - meters->sampled_ns >= SAMPLE_EVERY_NS)
        usage_sample_gated_memory(accounts->daemon);
    if (accounts->phase == ACCOUNTS_IDLE &&
        (now >= accounts->save_ns || !list_empty(&accounts->waiting)))
        begin_round(accounts, now);
    if (accounts->phase == ACCOUNTS_READING_METERS)
        continue_round(accounts);
    if (accounts->phase == ACCOUNTS_READING_METERS)
        return now;
    if (accounts->save_ns == NEVER &&
        (!list_empty(&meters->active) || !list_empty(&meters->readings->entries)))
        accounts->save_ns = now + SAVE_EVERY_NS;
    sample_ns = meters->sampled_ns ? meters->sampled_ns + SAMPLE_EVERY_NS : NEVER;
    return accounts->phase == ACCOUNTS_IDLE ? MIN(sample_ns, accounts->save_ns) : sample_ns;
}

static struct usage_accounts *accounts_of(const struct daemon *daemon)
{
    return container_of(daemon->meters, struct usage_accounts, meters);
}

void usage_read_all_meters(struct daemon *daemon)
{
    struct usage_accounts *accounts = accounts_of(daemon);

    list_splice(&accounts->unread, &accounts->meters.active);
    while (!list_empty(&accounts->unread))
        usage_meter_read(list_first(&accounts->unread, struct usage_meter, in_active));
    usage_sample_gated_memory(daemon);
}

int usage_handle_request(struct request *request)
{
    struct usage_query *query;
    int r = usage_query_new(request, &query);

    if (r == 0)
        list_append(&accounts_of(request->client->daemon)->waiting, &query->in_waiting);
    return r;
}

void usage_accounts_open(struct usage_accounts *accounts, struct daemon *daemon)
{
    accounts->daemon = daemon;
    daemon->meters = &accounts->meters;
    snprintf(accounts->path, sizeof(accounts->path), "%susage.tsv", daemon->state_prefix);
    usage_table_init(&accounts->tables[0]);
    usage_table_init(&accounts->tables[1]);
    usage_table_init(&accounts->unsaved);
    accounts->meters.readings = &accounts->tables[0];
    accounts->save_ns = NEVER;
    list_init(&accounts->meters.active);
    list_init(&accounts->waiting);
    list_init(&accounts->unread);
}

void usage_accounts_settle(struct usage_accounts *accounts)
{
    while (accounts->phase != ACCOUNTS_IDLE || !list_empty(&accounts->waiting)) {
        usage_accounts_run(accounts, clock_now());
        if (accounts->phase == ACCOUNTS_IN_THREAD)
            uv_run(&accounts->daemon->loop, UV_RUN_ONCE);
    }
}

/* The kernel will write the file back soon, and waiting for that would lengthen a restart. */
void usage_accounts_close(struct usage_accounts *accounts)
{
    keep_unsaved(accounts, accounts->meters.readings);
    save(accounts, false);
    usage_table_clear(&accounts->unsaved);
}
