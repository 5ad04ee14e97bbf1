/*
 * Clients that talk to a real daemon. Each line of the input is a Request, as script.h spells it,
 * which gets whatever descriptor it needs; or one of these:
 *
 *     client N                       go on as the first or the second client
 *     memfd REQUEST                  send it in a memfd
 *     raw BYTE...                    send these bytes as a packet
 *     record KIND FLAGS JOB WORD...  append to the newest lease page
 *     page OFFSET NUMBER             overwrite 32 bits of that page
 *     ring OFFSET NUMBER             overwrite 32 bits of the rings
 *     ledger OFFSET NUMBER           overwrite 32 bits of the ledger that the client opened
 *     sync                           wait until the daemon has read everything so far
 *     sleep MICROSECONDS             give jobs time to run
 *
 * Whatever the input, the daemon must answer or hang up, and every reply must decode.
 */
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "proto/gpuarb.pb-c.h"
#include "proto/lease_page.h"
#include "proto/ledger.h"
#include "proto/limits.h"
#include "proto/packet.h"
#include "proto/varint.h"
#include "proto/wire.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/host.h"
#include "tests/fuzz/script.h"

#define TIMEOUT_NS (20 * SEC)
#define SLEEP_MAX_NS (4 * MSEC)

enum {
    CLIENTS = 2,
    HOST_BUFFER_MAX = 1 << 20,
};

struct client {
    int socket;       /* 0: not yet connected */
    bool unreachable; /* the daemon dropped the client, or the client corrupted its rings */
    uint64_t sent, answered;
    struct ring_pair rings;
    struct lease_page *page;
    struct ledger ledger;
    uint64_t handles[SCRIPT_HANDLES];
    size_t handle_count;
    int64_t slept_ns;
    bool refused; /* the last answer was an error */
};

static const char *socket_path;
static void *module;
static size_t module_bytes;
static struct script_tokens tokens;
static uint8_t request[4 * PACKET_MAX];

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    FILE *file;

    socket_path = host_daemon(*argc, *argv);
    file = fopen(KERNELS_FOLDER "/testing.so", "re");
    module = malloc(MIB);
    require(file && module, "run it from the root of the checkout");
    module_bytes = fread(module, 1, MIB, file);
    fclose(file);
    return 0;
}

static void take_reply(struct client *client, const void *packet, size_t size)
{
    struct arena arena = { 0 };
    const Gpuarb__Reply *reply =
        (const Gpuarb__Reply *)wire_decode(&gpuarb__reply__descriptor, &arena, packet, size);

    require(reply, "a reply is malformed");
    if (reply->body_case == GPUARB__REPLY__BODY_ERROR)
        require(reply->error->code && *reply->error->reason, "an error does not say why");
    if (reply->body_case == GPUARB__REPLY__BODY_QUEUE)
        client->handles[++client->handle_count % SCRIPT_HANDLES] = reply->queue->queue;
    if (reply->body_case == GPUARB__REPLY__BODY_HANDLE)
        client->handles[++client->handle_count % SCRIPT_HANDLES] = reply->handle;
    if (reply->body_case == GPUARB__REPLY__BODY_IMPORTED)
        client->handles[++client->handle_count % SCRIPT_HANDLES] = reply->imported->handle;
    if (reply->body_case == GPUARB__REPLY__BODY_TOKEN)
        snprintf(tokens.texts[++tokens.count % SCRIPT_TOKENS], sizeof(tokens.texts[0]), "%s",
                 reply->token);
    if (reply->tag == client->sent) {
        client->answered = reply->tag;
        client->refused = reply->body_case == GPUARB__REPLY__BODY_ERROR;
    }
    arena_free(&arena);
}

static void kick(const struct client *client)
{
    uint8_t packet[VARINT_BYTES_MAX];
    uint8_t *end = put_field(packet, GPUARB__REQUEST__BODY_KICK, WIRE_BYTES, 0);

    packet_send(client->socket, packet, (size_t)(end - packet), -1);
}

static void close_ledger(struct client *client)
{
    if (client->ledger.page)
        ledger_close(&client->ledger);
}

/* The only descriptor that the daemon sends is a ledger. */
static ssize_t receive(struct client *client, void *packet, size_t capacity)
{
    struct packet_fds fds = { .count = 0 };
    ssize_t size = packet_receive(client->socket, packet, capacity, &fds);
    struct reason why;

    require(fds.count <= 1, "a reply has %zu descriptors", fds.count);
    if (fds.count) {
        close_ledger(client);
        require(ledger_open(&client->ledger, fds.fds[0], &why) == 0, "%s", why.text);
    }
    return size;
}

static void await_answer(struct client *client)
{
    static uint8_t packet[PACKET_MAX];
    int64_t until = clock_now() + TIMEOUT_NS;

    while (!client->unreachable && client->answered != client->sent) {
        ssize_t size = client->rings.memory ? ring_read(&client->rings.in, packet) : -EAGAIN;

        if (size > 0 && ring_take_sleeping_writer(&client->rings.in))
            kick(client);
        if (size == -EAGAIN)
            size = receive(client, packet, sizeof(packet));
        if (size > 0)
            take_reply(client, packet, (size_t)size);
        else if (size != -EAGAIN)
            client->unreachable = true;
        else if (!client->rings.memory || ring_reader_sleep(&client->rings.in))
            require(packet_wait(client->socket, POLLIN, until) == 0, "the daemon does not answer");
    }
}

/* Appends the tag, which overrides any earlier tag in the request. Closes the descriptor. */
static void send_request(struct client *client, size_t size, int fd)
{
    size = (size_t)(put_field(request + size, 1, WIRE_VARINT, ++client->sent) - request);
    if (fd < 0 && client->rings.memory && size <= PACKET_MAX &&
        ring_write(&client->rings.out, request, size) == 0) {
        if (ring_take_sleeping_reader(&client->rings.out))
            kick(client);
    } else if (packet_send(client->socket, request, size, fd) < 0) {
        client->unreachable = true;
    }
    if (fd >= 0)
        close(fd);
}

/* An empty request is refused, but only after all earlier requests have been handled. */
static void synchronise(struct client *client)
{
    send_request(client, 0, -1);
    await_answer(client);
}

static void attach_rings(struct client *client, size_t size)
{
    struct ring_pair rings;
    struct reason why;
    int fd = ring_pair_create(&rings, &why);

    require(fd >= 0, "%s", why.text);
    send_request(client, size, fd);
    await_answer(client);
    if (client->unreachable || client->refused)
        ring_pair_close(&rings);
    else
        client->rings = rings;
}

static int make_page(struct client *client)
{
    struct reason why;
    int fd = memfd_of_size("page", sizeof(*client->page), &why);

    if (client->page)
        munmap(client->page, sizeof(*client->page));
    require(memfd_map(fd, sizeof(*client->page), (void **)&client->page, &why) == 0, "%s",
            why.text);
    client->page->layout = LEASE_LAYOUT;
    return fd;
}

/* Waits only for a handle, a token or a ledger. The rest are pipelined, as by a real client. */
static void send_with_descriptor(struct client *client, const Gpuarb__Request *message, size_t size)
{
    struct reason why;
    int fd = -1;

    switch (message->body_case) {
    case GPUARB__REQUEST__BODY_HELLO:
        send_request(client, size,
                     message->hello->with_pid_namespace
                         ? open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC)
                         : -1);
        return;
    case GPUARB__REQUEST__BODY_ATTACH_RINGS:
        attach_rings(client, size);
        return;
    case GPUARB__REQUEST__BODY_OPEN_PAGED:
        fd = make_page(client);
        break;
    case GPUARB__REQUEST__BODY_LOAD_MODULE:
        fd = memfd_of_bytes("module", module, module_bytes, &why);
        break;
    case GPUARB__REQUEST__BODY_ALLOCATE:
        if (message->allocate->host)
            fd = memfd_of_size("buffer", MIN(message->allocate->bytes, HOST_BUFFER_MAX), &why);
        break;
    case GPUARB__REQUEST__BODY_OPEN_QUEUE:
    case GPUARB__REQUEST__BODY_PREPARE:
    case GPUARB__REQUEST__BODY_EXPORT_BUFFER:
    case GPUARB__REQUEST__BODY_IMPORT_BUFFER:
    case GPUARB__REQUEST__BODY_EXPORT_JOB:
    case GPUARB__REQUEST__BODY_OPEN_LEDGER:
        break;
    default:
        send_request(client, size, -1);
        return;
    }
    send_request(client, size, fd);
    await_answer(client);
}

static size_t encode_request(struct script *script)
{
    return script_encode(script, &gpuarb__request__descriptor, request,
                         sizeof(request) - 2 * VARINT_BYTES_MAX);
}

static void play_request(struct client *client, struct script *script)
{
    size_t size = encode_request(script);
    Gpuarb__Request *message = gpuarb__request__unpack(NULL, size, request);

    if (message) {
        send_with_descriptor(client, message, size);
        gpuarb__request__free_unpacked(message, NULL);
    } else {
        send_request(client, size, -1);
    }
}

static void play_memfd(struct client *client, struct script *script)
{
    int fd = input_file(request, encode_request(script)).fd;
    uint8_t *end = put_field(request, GPUARB__REQUEST__BODY_IN_MEMFD, WIRE_BYTES, 0);

    send_request(client, (size_t)(end - request), fd);
}

static void play_raw(struct client *client, struct script *script)
{
    size_t size = 0;

    while (*script->rest && size < PACKET_MAX)
        request[size++] = (uint8_t)script_number(script);
    packet_send(client->socket, request, size, -1);
}

static void play_record(struct client *client, struct script *script)
{
    lease_word *words;

    if (!client->page)
        return;
    words = client->page->records[client->page->written % LEASE_RECORDS];
    words[0] = (uint32_t)script_number(script);
    words[0] |= script_number(script) << 32;
    for (size_t i = 1; i < ARRAY_SIZE(client->page->records[0]); i++)
        words[i] = script_number(script);
    client->page->written++;
}

static void overwrite(void *memory, size_t bytes, struct script *script)
{
    uint64_t offset = script_number(script) % bytes;

    if (memory)
        ((atomic_uint *)memory)[offset / sizeof(atomic_uint)] = (unsigned)script_number(script);
}

static void play_page(struct client *client, struct script *script)
{
    overwrite(client->page, sizeof(*client->page), script);
}

static void play_ring(struct client *client, struct script *script)
{
    overwrite(client->rings.memory, 2 * sizeof(struct ring_shared), script);
    kick(client);
    client->unreachable |= client->rings.memory != NULL;
}

static void play_ledger(struct client *client, struct script *script)
{
    overwrite(client->ledger.page, sizeof(*client->ledger.page), script);
}

static void play_sync(struct client *client, struct script *script)
{
    (void)script;
    synchronise(client);
}

static void play_sleep(struct client *client, struct script *script)
{
    int64_t ns = (int64_t)(script_number(script) % 2000) * USEC;

    client->slept_ns += ns;
    if (client->slept_ns <= SLEEP_MAX_NS)
        sleep_until(clock_now() + ns);
}

static void play_line(struct client *client, char *line)
{
    static const struct {
        const char *word;
        void (*play)(struct client *client, struct script *script);
    } commands[] = {
        { "memfd ", play_memfd }, { "raw ", play_raw },       { "record ", play_record },
        { "page ", play_page },   { "ring ", play_ring },     { "sync", play_sync },
        { "sleep ", play_sleep }, { "ledger ", play_ledger }, { "", play_request },
    };
    struct reason why;
    size_t i = 0;

    if (!client->socket)
        client->socket = socket_connect(socket_path, &why);
    require(client->socket > 0, "%s", why.text);
    while (strncmp(line, commands[i].word, strlen(commands[i].word)) != 0)
        i++;
    commands[i].play(client,
                     &(struct script){ line + strlen(commands[i].word), client->handles, &tokens });
}

static void disconnect(struct client *client)
{
    if (!client->socket)
        return;
    synchronise(client);
    close(client->socket);
    close_ledger(client);
    ring_pair_close(&client->rings);
    if (client->page)
        munmap(client->page, sizeof(*client->page));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct client clients[CLIENTS] = { 0 }, *client = clients;
    char *text = strndup((const char *)data, size), *rest = text;
    char resume[] = "adjust { tenant " HOST_TENANT " resume { } }";
    const bool may_pause_tenant = strstr(text, "tenant");

    tokens = (struct script_tokens){ .count = 0 };
    for (char *line; (line = strsep(&rest, "\n"));) {
        if (strncmp(line, "client ", 7) == 0)
            client = &clients[strtoul(line + 7, NULL, 10) % CLIENTS];
        else if (*line)
            play_line(client, line);
    }
    if (may_pause_tenant) /* the pause would outlast the input */
        play_line(client, resume);
    for (size_t i = 0; i < CLIENTS; i++)
        disconnect(&clients[i]);
    free(text);
    return 0;
}
