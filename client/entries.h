/* Payloads that have a structure: batches on their way out, and field lists on their way in. */
#ifndef BATON_CLIENT_ENTRIES_H
#define BATON_CLIENT_ENTRIES_H

#include "client/handle.h"

/* Checks a batch and lays it out in `client->batch`, or sets the handle's message. */
enum baton_code entries_pack(struct baton *client, const struct baton_item *items, size_t count,
                             uint32_t *length);

#endif
