/* Blocking calls that need a leader. */
#ifndef BATON_CLIENT_REQUESTS_H
#define BATON_CLIENT_REQUESTS_H

#include "client/handle.h"

/* Sends one request behind all others, and waits for it. Their receipts stay to be collected. */
enum baton_code requests_call(struct baton *client, const struct request *request,
                              const void *payload, uint64_t *value);

#endif
