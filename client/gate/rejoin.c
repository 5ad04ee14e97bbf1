#include "client/gate/rejoin.h"

#include "client/gate/connection.h"
#include "client/gate/settings.h"

bool rejoin_connect(struct protocol_client *daemon)
{
    struct reason unused;

    daemon->until = clock_now() + JOIN_TIMEOUT_NS;
    return protocol_connect(daemon, gate_socket_path(), &unused) == 0;
}

void rejoin_forever(const struct rejoin_steps *steps, void *state, bool joined)
{
    gate_enter_thread(steps->thread_name);
    for (;; joined = false) {
        if (joined || steps->join(state))
            steps->follow(state);
        if (steps->tend)
            steps->tend(state);
        sleep_until(clock_now() + steps->retry_ns);
    }
}
