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

int bulletin_send(int fd, const struct bulletin *bulletin)
{
    return send_all(fd, bulletin, sizeof(*bulletin));
}

int bulletin_send_iteration(int fd, const struct iteration *iteration)
{
    const struct iteration_record *record = &iteration->record;
    int r = bulletin_send(fd, &(struct bulletin){ BULLETIN_ITERATION, .iteration = *record });

    if (r == 0)
        r = send_all(fd, iteration->steps, record->step_count * sizeof(*iteration->steps));
    if (r == 0)
        r = send_all(fd, iteration->stamps, record->stamp_count * sizeof(*iteration->stamps));
    return r;
}

/* As far as what has come so far can tell. */
static size_t whole_size(const struct bulletin_reader *reader)
{
    const struct bulletin *bulletin = reader->bulletin;

    if (reader->bytes < sizeof(*bulletin) || bulletin->kind != BULLETIN_ITERATION)
        return sizeof(*bulletin);
    return sizeof(*bulletin) + bulletin->iteration.step_count * sizeof(struct step_record) +
           bulletin->iteration.stamp_count * sizeof(struct block_stamp);
}

int bulletin_receive(int fd, struct bulletin_reader *reader)
{
    for (size_t size; reader->bytes < (size = whole_size(reader));) {
        ssize_t more;

        if (size > reader->capacity) {
            struct bulletin *larger = realloc(reader->bulletin, size);

            if (!larger)
                return -ENOMEM;
            reader->bulletin = larger;
            reader->capacity = size;
        }
        more = read(fd, (char *)reader->bulletin + reader->bytes, size - reader->bytes);
        if (more <= 0)
            return more == 0 ? -EPIPE : surely_negative(-errno);
        reader->bytes += (size_t)more;
    }
    reader->bytes = 0;
    return 0;
}

struct iteration bulletin_iteration(struct bulletin *bulletin)
{
    struct step_record *steps = (void *)(bulletin + 1);

    return (struct iteration){
        .record = bulletin->iteration,
        .steps = steps,
        .stamps = (void *)(steps + bulletin->iteration.step_count),
    };
}
