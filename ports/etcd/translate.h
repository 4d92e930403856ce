/* Turns a put, a delete or a transaction into the key store's command. */
#ifndef BATON_PORTS_ETCD_TRANSLATE_H
#define BATON_PORTS_ETCD_TRANSLATE_H

#include "ports/etcd/memory.h"
#include "ports/etcd/messages.h"
#include "ports/etcd/status.h"

/* Where an op of the command came from. */
struct source {
    const Etcd__Op *op; /* NULL for a comparison */
    size_t parent;      /* the number of the transaction that it lies in */
};

/* All of it lies in the arena. */
struct translation {
    struct kv_span command; /* which has passed kv_check() */
    struct source *sources; /* by the ops' numbers */
    size_t count;
    bool writes;
    bool wants_details;   /* its response has more than the command's outcome tells */
    bool is_serializable; /* it reads, and all its ranges allow that */
};

struct status translate(const Etcd__Op *root, struct arena *arena, struct translation *translation);

#endif
