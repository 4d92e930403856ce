/* Blocking calls that need a leader. */
#ifndef BATON_CLIENT_REQUESTS_H
#define BATON_CLIENT_REQUESTS_H

#include "client/handle.h"

/* Sends one request behind all others, and waits for it. Their receipts stay to be collected. */
enum baton_code requests_call(struct baton *client, struct request request, uint64_t *value);

/*
 * Its two halves, for a caller that words some outcomes itself. The handle must be open. The
 * operation lasts until the handle's next one.
 */
const struct operation *requests_settle(struct baton *client, struct request request,
                                        const void *payload);
enum baton_code requests_outcome(struct baton *client, const struct operation *operation);

/* As baton_submit(), for a command of at most KV_MAX_COMMAND_BYTES. */
enum baton_code requests_submit_command(struct baton *client, const void *command, size_t length,
                                        bool more, void *context);

#endif
