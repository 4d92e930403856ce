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

#endif
