#include "daemon/connection/exchange.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "daemon/connection/context.h"

#define TOKEN_FORMAT "%s-%016" PRIx64 "%016" PRIx64 "%016" PRIx64
#define BLANKS " \t\r\n"

enum {
    RETIRED_KEPT = 4096,
    WORD_DIGITS = 16,
    TOKEN_WORDS = 3,
};

static const char *const kind_names[] = { [TOKEN_BUFFER] = "buffer", [TOKEN_JOB] = "job" };

struct exchange {
    struct daemon *daemon;
    uint64_t id;
    unsigned refs; /* one for each client, and for each token that has not been retired */
    struct context_key key;
    struct map tokens;     /* by the first word of the secret */
    struct token *retired; /* a ring */
    uint64_t retired_count;
};

static struct exchange *exchange_for(struct daemon *daemon, const struct context_key *key)
{
    struct exchange *exchange;

    for (size_t cursor = 0; (exchange = map_next(&daemon->exchanges, &cursor));)
        if (context_keys_equal(&exchange->key, key))
            return exchange;
    exchange = malloc(sizeof(*exchange));
    if (!exchange)
        return NULL;
    *exchange = (struct exchange){ daemon, daemon_new_id(daemon), .key = *key };
    if (map_put(&daemon->exchanges, exchange->id, exchange) == 0)
        return exchange;
    free(exchange);
    return NULL;
}

void exchange_unref(struct exchange *exchange)
{
    struct map *all;

    if (!exchange || --exchange->refs > 0)
        return;
    all = &exchange->daemon->exchanges;
    map_remove(all, exchange->id);
    if (all->count == 0)
        map_clear(all);
    map_clear(&exchange->tokens);
    free(exchange->retired);
    free(exchange);
}

int exchange_join(struct client *client, struct reason *why)
{
    struct exchange *exchange = NULL;
    struct context_key key;

    if (context_named_key(client, &key)) {
        if (client->exchange && context_keys_equal(&client->exchange->key, &key))
            return 0;
        exchange = exchange_for(client->daemon, &key);
        if (!exchange)
            return fail_no_memory(why);
        exchange->refs++;
    }
    exchange_unref(client->exchange);
    client->exchange = exchange;
    return 0;
}

/* A reload may have given the client's rule another context, so the client joins again. */
static int require_exchange(struct request *request)
{
    struct client *client = request->client;
    int r = exchange_join(client, &request->why);

    if (r < 0 || client->exchange)
        return r;
    if (client->isolated)
        return fail(&request->why, -EPERM,
                    "tokens work only within a named context, and this connection is isolated, by "
                    "its own flag or by the daemon's policy");
    return fail(&request->why, -EPERM,
                "tokens work only within a named context, and this client names "
                "none; " HOW_TO_SHARE_A_CONTEXT);
}

int token_issue(struct request *request, enum token_kind kind, void *subject, struct token *token)
{
    int r = require_exchange(request);
    struct exchange *exchange = request->client->exchange;

    if (r < 0)
        return r;
    *token = (struct token){ exchange, .kind = kind, .subject = subject };
    if (getrandom(token->secret, sizeof(token->secret), GRND_NONBLOCK) < 0)
        return fail_errno(&request->why, "cannot make a token");
    if (map_put(&exchange->tokens, token->secret[0], token) < 0)
        return fail_no_memory(&request->why);
    exchange->refs++;
    return 0;
}

void token_revoke(struct token *token)
{
    map_remove(&token->exchange->tokens, token->secret[0]);
    exchange_unref(token->exchange);
}

/* If memory runs out here, the token expires early. */
void token_retire(struct token *token, enum outcome outcome, struct job_origin origin)
{
    struct exchange *exchange = token->exchange;
    struct token *copy;

    map_remove(&exchange->tokens, token->secret[0]);
    if (!exchange->retired)
        exchange->retired = calloc(RETIRED_KEPT, sizeof(*exchange->retired));
    if (exchange->retired) {
        copy = &exchange->retired[exchange->retired_count % RETIRED_KEPT];
        if (exchange->retired_count++ >= RETIRED_KEPT)
            map_remove(&exchange->tokens, copy->secret[0]);
        *copy = *token;
        copy->subject = NULL;
        copy->outcome = outcome;
        copy->origin = origin;
        map_put(&exchange->tokens, copy->secret[0], copy);
    }
    exchange_unref(exchange);
}

void token_send(struct request *request, const struct token *token)
{
    char text[TOKEN_BYTES];

    snprintf(text, sizeof(text), TOKEN_FORMAT, kind_names[token->kind], token->exchange->id,
             token->secret[0], token->secret[1]);
    client_send(request->client, REPLY(request->tag, TOKEN, .token = text));
}

/* Blanks around the text are ignored, because a token often arrives as a line. */
static bool parse(const char *text, enum token_kind kind, uint64_t words[TOKEN_WORDS])
{
    size_t prefix = strlen(kind_names[kind]);

    text += strspn(text, BLANKS);
    if (strncmp(text, kind_names[kind], prefix) != 0 || text[prefix] != '-')
        return false;
    text += prefix + 1;
    if (strspn(text, "0123456789abcdef") != (size_t)TOKEN_WORDS * WORD_DIGITS)
        return false;
    for (size_t i = 0; i < TOKEN_WORDS; i++, text += WORD_DIGITS) {
        char digits[WORD_DIGITS + 1] = "";

        memcpy(digits, text, WORD_DIGITS);
        words[i] = strtoull(digits, NULL, 16);
    }
    return !text[strspn(text, BLANKS)];
}

static int refuse_foreign(const struct context_key *theirs, const struct context_key *ours,
                          struct reason *why)
{
    if (strcmp(theirs->name, ours->name) == 0)
        return fail(why, -EPERM,
                    "the token is from another context that is also called \"%s\": a name is "
                    "private to a tenant and a pid namespace, unless a rule gives it to both sides",
                    ours->name);
    return fail(why, -EPERM, "the token is from context \"%s\", and this client's is \"%s\"",
                theirs->name, ours->name);
}

int token_find(struct request *request, enum token_kind kind, const char *text,
               const struct token **token)
{
    enum token_kind other = kind == TOKEN_JOB ? TOKEN_BUFFER : TOKEN_JOB;
    struct client *client = request->client;
    const struct exchange *exchange;
    const struct token *found;
    uint64_t words[TOKEN_WORDS];
    int r;

    if (parse(text, other, words))
        return fail(&request->why, -EINVAL, "the token is a %s's, not a %s's", kind_names[other],
                    kind_names[kind]);
    if (!parse(text, kind, words))
        return fail(&request->why, -EINVAL, "the text is not a %s's token", kind_names[kind]);
    r = require_exchange(request);
    if (r < 0)
        return r;
    exchange = map_get(&client->daemon->exchanges, words[0]);
    found = exchange ? map_get(&exchange->tokens, words[1]) : NULL;
    if (!found || found->secret[1] != words[2] || found->kind != kind)
        return fail(&request->why, -ESTALE, "gpuarbd does not know the token; perhaps %s",
                    kind == TOKEN_JOB ? "its job ended long ago" : "its buffer has been freed");
    if (exchange != client->exchange)
        return refuse_foreign(&exchange->key, &client->exchange->key, &request->why);
    *token = found;
    return 0;
}
