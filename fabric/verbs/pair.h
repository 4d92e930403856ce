/* A reliable connected queue pair, and the steps from one of its states to the next. */
#ifndef BATON_FABRIC_VERBS_PAIR_H
#define BATON_FABRIC_VERBS_PAIR_H

#include "fabric/verbs/adapter.h"
#include "fabric/verbs/route.h"
#include "fabric/verbs/wire.h"

#define VERBS_PSN_MASK 0xffffffU
#define VERBS_RETRIES 6 /* Soft-RoCE takes 7 to mean for ever */

/* Credits keep a receive posted for every message. 7 would mean retrying for ever. */
#define VERBS_RNR_RETRIES 6

enum verbs_pair_use {
    VERBS_PAIR_CONTROL, /* heartbeat reads and messages */
    VERBS_PAIR_LOG,     /* either end of one grant */
};

struct verbs_pair {
    struct ibv_qp *qp; /* NULL when there is none */
    struct verbs_end end;
};

/* What a device needs to know to send packets to one peer. */
struct verbs_path_record {
    struct ibv_ah_attr address;
    enum ibv_mtu mtu;
    uint16_t partition; /* an index in the port's table of partition keys */
};

/* The way to one peer, which all of a link's queue pairs take. */
struct verbs_path {
    struct verbs_route local;
    struct verbs_path_record record;
};

/* Takes the path that the connection manager found, or if NULL the direct one to `remote`. */
void verbs_path_settle(struct verbs_path *path, const struct verbs_port *remote,
                       const struct verbs_path_record *found);

/* Makes a queue pair with a random first sequence number, since packets outlive queue pairs. */
int verbs_pair_create(struct verbs_pair *pair, const struct verbs_adapter *adapter,
                      enum verbs_pair_use use, struct error *error);

/* Lowers a new adapter's inline size to what its pairs take. `wanted` is the setting, or -1. */
int verbs_pair_find_inline_size(struct verbs_adapter *adapter, int wanted, struct error *error);

/* Each step gives 0 or an errno value. After the first, receives may be posted. */
int verbs_pair_bind(const struct verbs_pair *pair, const struct verbs_route *route);

/* Takes packets from `remote`, allowing it `access`: a mask of IBV_ACCESS_REMOTE_ flags. */
int verbs_pair_listen(const struct verbs_pair *pair, const struct verbs_path *path,
                      struct verbs_end remote, unsigned access);

/* As verbs_pair_listen(), and may also send. */
int verbs_pair_connect(const struct verbs_pair *pair, const struct verbs_path *path,
                       struct verbs_end remote, unsigned access);

/* On return the device has finished with it, or the process has ended. Fine if there is none. */
void verbs_pair_destroy(struct verbs_pair *pair);

/* Moves a queue pair out of its holder. */
static inline struct verbs_pair verbs_pair_take(struct verbs_pair *holder)
{
    struct verbs_pair pair = *holder;
    *holder = (struct verbs_pair){0};
    return pair;
}

#endif
