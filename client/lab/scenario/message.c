#include "client/lab/scenario/message.h"

#include <stdlib.h>
#include <unistd.h>

static int send_all(int fd, const void *data, size_t bytes)
{
    for (size_t sent = 0; sent < bytes;) {
        ssize_t more = write(fd, (const char *)data + sent, bytes - sent);

        if (more < 0 && errno != EINTR)
            return -errno;
        sent += (size_t)MAX(more, 0);
    }
    return 0;
}

int message_send(int fd, const struct instance_message *message)
{
    return send_all(fd, message, sizeof(*message));
}

int message_send_iteration(int fd, const struct iteration *iteration)
{
    const struct iteration_record *record = &iteration->record;
    int r = message_send(fd, &(struct instance_message){ MESSAGE_ITERATION, .iteration = *record });

    if (r == 0)
        r = send_all(fd, iteration->steps, record->step_count * sizeof(*iteration->steps));
    if (r == 0)
        r = send_all(fd, iteration->stamps, record->stamp_count * sizeof(*iteration->stamps));
    return r;
}

/* Returns the size of the message, or only of its header until the whole header has arrived. */
static size_t whole_size(const struct message_reader *reader)
{
    const struct instance_message *message = reader->message;

    if (reader->bytes < sizeof(*message) || message->kind != MESSAGE_ITERATION)
        return sizeof(*message);
    return sizeof(*message) + message->iteration.step_count * sizeof(struct step_record) +
           message->iteration.stamp_count * sizeof(struct block_stamp);
}

int message_receive(int fd, struct message_reader *reader)
{
    for (size_t size; reader->bytes < (size = whole_size(reader));) {
        ssize_t more;

        if (size > reader->capacity) {
            struct instance_message *larger = realloc(reader->message, size);

            if (!larger)
                return -ENOMEM;
            reader->message = larger;
            reader->capacity = size;
        }
        more = read(fd, (char *)reader->message + reader->bytes, size - reader->bytes);
        if (more <= 0)
            return more == 0 ? -EPIPE : surely_negative(-errno);
        reader->bytes += (size_t)more;
    }
    reader->bytes = 0;
    return 0;
}

struct iteration message_iteration(struct instance_message *message)
{
    struct step_record *steps = (void *)(message + 1);

    return (struct iteration){
        .record = message->iteration,
        .steps = steps,
        .stamps = (void *)(steps + message->iteration.step_count),
    };
}
