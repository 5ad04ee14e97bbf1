/*
 * An exchange holds the tokens with which the clients of one named context pass buffers and jobs to
 * each other. A token's text has its kind, the id of its exchange, and 128 random bits.
 */
#pragma once

#include "core/grant.h"
#include "daemon/connection/transport.h"

enum token_kind {
    TOKEN_BUFFER,
    TOKEN_JOB,
};

/* Which client submitted a job, and whether that client had gone when the job ended. */
struct job_origin {
    uint64_t connection, number;
    bool abandoned;
};

struct token {
    struct exchange *exchange;
    uint64_t secret[2];
    enum token_kind kind;
    void *subject; /* NULL for a job that has ended, which the next two members describe */
    enum outcome outcome;
    struct job_origin origin;
};

/*
 * Joins the exchange of the client's context, if that has a name. A client joins when it connects,
 * so that the tokens of ended jobs outlive their producer for as long as a consumer is connected.
 */
int exchange_join(struct client *client, struct reason *why);
void exchange_unref(struct exchange *exchange); /* NULL is allowed */

/* Makes a token in the caller's storage. It is valid until token_revoke() or token_retire(). */
int token_issue(struct request *request, enum token_kind kind, void *subject, struct token *token);
void token_revoke(struct token *token);

/* Replaces a job's token by a copy with no subject, which lasts until many newer ones follow. */
void token_retire(struct token *token, enum outcome outcome, struct job_origin origin);

/* Answers the request with the token's text. */
void token_send(struct request *request, const struct token *token);

/* Finds the token, and checks that the request's client may use it. */
int token_find(struct request *request, enum token_kind kind, const char *text,
               const struct token **token);
