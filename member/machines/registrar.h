/* The leader's side of the registry: who is a machine, and which snapshot is its newest. */
#ifndef BATON_MEMBER_MACHINES_REGISTRAR_H
#define BATON_MEMBER_MACHINES_REGISTRAR_H

#include "consensus/machines.h"
#include "member/context.h"

/* A snapshot whose chunks are going into the log. */
struct draft_snapshot {
    uint64_t epoch; /* it is void in any other */
    uint64_t machine_id;
    uint64_t id;
    struct log_point from;
    uint64_t command_bytes; /* as in struct machine */
    uint64_t bytes;
    uint64_t end;      /* of its latest chunk */
    uint64_t heard_ns; /* when that went in */
};

/* Like all here, these give false if they have to wait. The machine is new if its id is zero. */
bool registrar_put(struct context *context, struct machine machine);
bool registrar_drop(struct context *context, uint64_t machine_id);

/* `state_bytes` is about what a snapshot would take now, or UINT64_MAX if that is not known. */
bool snapshot_is_due(const struct context *context, const struct machine *machine,
                     uint64_t state_bytes);

struct draft_snapshot snapshot_begin(const struct context *context, uint64_t machine_id,
                                     uint64_t id, struct log_point from);

/* How long its next chunk should rest, after one of that length. */
uint64_t snapshot_rest_ns(const struct context *context, const struct draft_snapshot *draft,
                          size_t length);

bool snapshot_add(struct context *context, struct draft_snapshot *draft, struct slice bytes);
bool snapshot_close(struct context *context, const struct draft_snapshot *draft,
                    uint64_t next_index);

#endif
