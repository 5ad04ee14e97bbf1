#include "daemon/connection/ledger_requests.h"

#include "daemon/connection/transport.h"
#include "daemon/state/gated_memory.h"

/* An outbox carries no descriptors, so this reply goes straight to the socket. */
int ledger_handle_open(struct request *request)
{
    struct client *client = request->client;
    Gpuarb__Empty done = GPUARB__EMPTY__INIT;
    uint8_t packet[32];
    size_t size;
    int r;

    if (client->fd < 0 || client->rings.memory)
        return fail(&request->why, -ENOTSUP, "a ledger can be passed only over the socket");
    r = gated_memory_open_ledger(client->tenant, &request->why);
    if (r < 0)
        return r;
    size = gpuarb__reply__pack(REPLY(request->tag, DONE, .done = &done), packet);
    r = packet_send(client->fd, packet, size, client->tenant->ledger.fd);
    return r < 0 ? fail(&request->why, r, "cannot pass the ledger: %s", strerror(-r)) : 0;
}

int ledger_handle_report_slot(struct request *request)
{
    const Gpuarb__SlotReport *report = request->message->report_slot;
    struct client *client = request->client;
    struct ledger_page *page = client->tenant->ledger.page;
    struct gated_memory record = {
        .tenant = client->tenant,
        .run = client->run,
        .owner = client,
        .name = *client->written.name ? client->written.name : client->name,
        .class_name = client->class_name,
        .own_limit = client->written.terms.memory_bytes,
        .pid = client->pid,
        .swappable = report->swappable,
    };
    int r = device_find_allowed(client->daemon, client->rule, report->device, &record.device,
                                &request->why);

    if (r < 0)
        return r;
    if (!page || report->slot >= LEDGER_SLOTS)
        return fail(&request->why, -EINVAL, "the tenant's ledger has no slot %u", report->slot);
    record.slot = &page->slots[report->slot];
    r = gated_memory_add(&record, &request->why);
    if (r == 0)
        client_send_done(client, request->tag);
    return r;
}
