/*
 * The registry of machines, as it has changed along the log. Each trim record carries all of it.
 *
 * Earlier ones are kept because a power loss or a recovery can cut off a committed record, and the
 * snapshot that it names with it.
 */
#ifndef BATON_CONSENSUS_REGISTRIES_H
#define BATON_CONSENSUS_REGISTRIES_H

#include "common/wire/machine.h"

struct registry_version {
    uint64_t end; /* of the record that brought it in */
    struct registry registry;
};

/* With none, either no machine is registered, or this member has yet to reach a trim record. */
struct registries {
    struct registry_version *versions; /* oldest first */
    size_t count;
    uint64_t latest_bytes; /* that the latest takes in a record */
};

void registries_free(struct registries *registries);

/* Takes in the registry of the record that ends at `end`. */
void registries_apply(struct registries *registries, struct slice bytes, uint64_t end);

/* Drops those whose records end beyond `position`. */
void registries_cut(struct registries *registries, uint64_t position);

/* Thins out those that were replaced by position `durable`, in a log that begins at `first`. */
void registries_forget(struct registries *registries, uint64_t first, uint64_t durable);

/* The one in force at that position, or NULL. */
const struct registry_version *registries_at(const struct registries *registries,
                                             uint64_t position);

/* The same, but an empty one in place of none. */
const struct registry *registry_at(const struct registries *registries, uint64_t position);

/* For the checkpoint. */
size_t registries_encoded_bytes(const struct registries *registries);
void registries_encode(const struct registries *registries, uint8_t *bytes);
bool registries_decode(struct registries *registries, const uint8_t *bytes, size_t length);

#endif
