#include "proto/lessee_join.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/limits.h"
#include "proto/packet.h"
#include "proto/varint.h"

/* Numbers in gpuarb.proto. */
enum {
    REQUEST_TAG = 1,
    REQUEST_HELLO = 2,
    REQUEST_OPEN_PAGED = 17,
    HELLO_VERSION = 1,
    CONTRACT_DEVICE = 2,
    CONTRACT_BUSY_POLL = 9,
    CONTRACT_RUNNER = 17,
    RUNNER_GATE = 2,

    REPLY_ERROR = 2,
    REPLY_WELCOME = 4,
    REPLY_QUEUE = 5,
    ERROR_CODE = 1,
    ERROR_REASON = 2,
    WELCOME_VERSION = 1,
    WELCOME_NOW = 4,
    GRANTED_QUEUE = 1,
    GRANTED_WARNING = 5,
};

enum {
    ERRNO_MAX = 4095,
    HEADER_BYTES_MAX = 32, /* of all that a request has beside a contract and a UUID */
};

/* A number, or as many bytes. One that is absent or malformed is zero and NULL. */
struct field {
    uint64_t value;
    const uint8_t *bytes;
};

static bool take_varint(struct field *rest, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; rest->value && shift < 64; shift += 7) {
        uint8_t byte = *rest->bytes++;

        rest->value--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static struct field find_field(struct field rest, unsigned number, unsigned wanted_type)
{
    uint64_t key;

    while (take_varint(&rest, &key)) {
        unsigned type = key & 7;
        struct field field = { .value = type == WIRE_FIXED64 ? 8 : 4 };

        if ((type == WIRE_VARINT || type == WIRE_BYTES) && !take_varint(&rest, &field.value))
            break;
        if (type != WIRE_VARINT) {
            if (field.value > rest.value)
                break;
            field.bytes = rest.bytes;
            rest.bytes += field.value;
            rest.value -= field.value;
        }
        if (key >> 3 == number && type == wanted_type)
            return field;
    }
    return (struct field){ 0 };
}

static uint64_t find_number(struct field message, unsigned number)
{
    return find_field(message, number, WIRE_VARINT).value;
}

static void find_text(struct field message, unsigned number, struct reason *text)
{
    struct field field = find_field(message, number, WIRE_BYTES);

    reason_set(text, "%.*s", (int)field.value, field.bytes ? (const char *)field.bytes : "");
}

struct exchange {
    int socket;
    int64_t until;
    struct field answer;
    uint8_t packet[PACKET_MAX];
};

/* Sends the packet up to end. A daemon that has turned us away may still have said why. */
static int ask(struct exchange *exchange, const uint8_t *end, int fd, unsigned expected,
               struct reason *why)
{
    struct field reply = { .bytes = exchange->packet }, error;
    int r = packet_send(exchange->socket, exchange->packet, (size_t)(end - exchange->packet), fd);
    ssize_t size;

    if (r == 0 && packet_wait(exchange->socket, POLLIN, exchange->until) < 0)
        return fail(why, -ETIMEDOUT, "gpuarbd does not answer");
    size = packet_receive(exchange->socket, exchange->packet, PACKET_MAX, NULL);
    if (size < 0)
        return fail(why, -EPIPE, "gpuarbd went away");
    reply.value = MIN((uint64_t)size, PACKET_MAX);
    exchange->answer = find_field(reply, expected, WIRE_BYTES);
    if (exchange->answer.bytes)
        return 0;
    error = find_field(reply, REPLY_ERROR, WIRE_BYTES);
    if (!error.bytes)
        return fail(why, -EPROTO, "gpuarbd's answer makes no sense");
    find_text(error, ERROR_REASON, why);
    return surely_negative(-(int)MIN(find_number(error, ERROR_CODE), ERRNO_MAX));
}

static int shake_hands(struct lessee *lessee, struct exchange *exchange, struct reason *why)
{
    uint8_t *end = put_field(exchange->packet, REQUEST_TAG, WIRE_VARINT, 1);
    int64_t asked_ns = clock_now(), its_now, now;
    uint64_t version;
    int r;

    end = put_field(end, REQUEST_HELLO, WIRE_BYTES, 2);
    end = put_field(end, HELLO_VERSION, WIRE_VARINT, PROTOCOL_VERSION);
    r = ask(exchange, end, -1, REPLY_WELCOME, why);
    if (r != 0)
        return r;
    now = clock_now();
    version = find_number(exchange->answer, WELCOME_VERSION);
    if (version != PROTOCOL_VERSION)
        return fail(why, -EPROTONOSUPPORT, "gpuarbd speaks protocol %ju, and the gate %d",
                    (uintmax_t)version, PROTOCOL_VERSION);
    its_now = (int64_t)(find_number(exchange->answer, WELCOME_NOW) & INT64_MAX);
    if (its_now < asked_ns || its_now > now) /* in another time namespace */
        lessee->clock_offset_ns = its_now - now;
    return 0;
}

/* A field that comes twice keeps its last value, so ours follow the caller's. */
static int open_queue(struct lessee *lessee, struct exchange *exchange,
                      const struct lessee_request *request, int page, struct reason *why)
{
    size_t uuid_bytes = request->uuid ? strlen(request->uuid) : 0, own_bytes;
    uint8_t own[HEADER_BYTES_MAX + NAME_MAX_BYTES], *end = own;
    int r;

    if (uuid_bytes > NAME_MAX_BYTES || request->contract_bytes > PACKET_MAX - 2 * sizeof(own))
        return fail(why, -E2BIG, "the contract is too long");
    if (request->uuid)
        end = mempcpy(put_field(end, CONTRACT_DEVICE, WIRE_BYTES, uuid_bytes), request->uuid,
                      uuid_bytes);
    own_bytes = (size_t)(put_field(end, CONTRACT_RUNNER, WIRE_VARINT, RUNNER_GATE) - own);

    end = put_field(exchange->packet, REQUEST_TAG, WIRE_VARINT, 2);
    end = put_field(end, REQUEST_OPEN_PAGED, WIRE_BYTES, request->contract_bytes + own_bytes);
    if (request->contract_bytes)
        end = mempcpy(end, request->contract, request->contract_bytes);
    r = ask(exchange, mempcpy(end, own, own_bytes), page, REPLY_QUEUE, why);
    if (r != 0)
        return r;
    lessee->queue = find_number(exchange->answer, GRANTED_QUEUE);
    lessee->busy_poll = find_number((struct field){ request->contract_bytes, request->contract },
                                    CONTRACT_BUSY_POLL);
    find_text(exchange->answer, GRANTED_WARNING, why);
    return 0;
}

static int join(struct lessee *lessee, struct exchange *exchange,
                const struct lessee_request *request, struct reason *why)
{
    int page = lessee_init(lessee, why), r;

    if (page < 0)
        return page;
    lessee->socket = exchange->socket;
    r = shake_hands(lessee, exchange, why);
    if (r == 0)
        r = open_queue(lessee, exchange, request, page, why);
    close(page);
    if (r < 0)
        lessee_free(lessee);
    return r;
}

int lessee_join(struct lessee *lessee, const struct lessee_request *request, struct reason *why)
{
    struct exchange *exchange = malloc(sizeof(*exchange)); /* the caller's stack may be small */
    int r;

    if (!exchange)
        return fail_no_memory(why);
    exchange->until = request->until;
    r = exchange->socket = socket_connect(request->socket, why);
    if (r >= 0)
        r = join(lessee, exchange, request, why);
    if (r < 0 && exchange->socket >= 0)
        close(exchange->socket);
    free(exchange);
    return r;
}
