/*
 * A fabric that keeps the contract in fabric/fabric.h and takes every liberty that it leaves:
 *
 * - A write lands in fragments, in any order, mixed with those of later writes. Each fragment
 *   reads its source only as it lands. A revoke, an abandon or a crash leaves the rest unwritten.
 * - A write that has landed may still be reported as failed. Completions may skip tokens.
 * - Messages and heartbeat reads may be very late, and a read may tear. Queues are short.
 * - Each direction between two members can be cut, for all traffic or for one kind. What is on
 *   the way then waits, until the cut heals or the link breaks.
 */
#ifndef BATON_TESTS_SIM_NETWORK_H
#define BATON_TESTS_SIM_NETWORK_H

#include "fabric/fabric.h"
#include "tests/sim/agenda.h"

#define SIM_MEMBERS 7
#define SIM_HOSTS 10 /* so some indexes have two hosts that may hold them */
#define SIM_WRITES (MAX_WRITES_IN_FLIGHT + 8)
#define SIM_FRAGMENTS (3 * MAX_WRITE_PIECES)

enum lane {
    LANE_MESSAGES,
    LANE_READS,
    LANE_WRITES,
    LANE_COMPLETIONS,
    LANES
};
#define ALL_LANES ((1U << LANES) - 1)

struct parcel {
    struct parcel *next;
    struct fabric_event event;
    uint64_t era; /* of a completion: the grant that it belongs to */
    uint8_t bytes[];
};

struct parcel_list {
    struct parcel *head;
    struct parcel *tail;
    size_t count;
};

struct sim_write {
    uint64_t token;
    bool refused;
    size_t unlanded;
    struct piece fragments[SIM_FRAGMENTS];
    uint8_t first_bytes[SIM_FRAGMENTS]; /* of each, as it was posted */
    uint8_t copies[MAX_WRITE_PIECES][COPIED_PIECE_BYTES];
};

/* What one member has towards one peer. */
struct sim_end {
    struct sim_port *port;
    int peer;
    int far_host; /* where it last met that peer */
    bool connecting;
    uint64_t session; /* zero while the link is not up */
    unsigned cut;     /* a bit for each lane on which nothing flows from here to the peer */
    bool due[LANES];  /* the lane has an item on the agenda */
    struct parcel_list inbox;
    struct parcel_list outbox;
    bool reading;

    uint64_t asked;
    uint64_t key; /* of the grant held, or zero */
    uint64_t era;
    uint64_t first_write;
    uint64_t next_write;
    struct sim_write writes[SIM_WRITES];
};

struct sim_port {
    struct fabric fabric;
    struct network *network;
    int host;
    int index;
    bool open;
    bool marked; /* closed, with its crash mark still to be read */
    uint8_t *granted;
    uint64_t granted_bytes;
    uint8_t beat[FABRIC_BEAT_BYTES];
    int holder;
    uint64_t key;
    bool source_changed; /* under one of its writes */
    uint16_t with_mail;
    struct parcel *delivered; /* the latest event's, which must outlive the call that gave it */
    struct sim_end ends[SIM_MEMBERS];
};

/* Odds are "one in so many", and zero is never. */
struct weather {
    uint64_t latency_ns;
    uint64_t late_odds;
    uint64_t late_ns;
    uint64_t lost_completion_odds;
    uint64_t torn_beat_odds;
    uint64_t refusal_odds; /* a grant's step says "not now" */
    size_t queue_messages;
};

struct network {
    struct agenda *agenda;
    struct weather weather;
    uint64_t serial;
    void *context;
    void (*on_mail)(void *context, int host);
    /* Runs before each call that others could notice. It may let time pass, or not return. */
    void (*on_call)(void *context, int host);
    struct sim_port ports[SIM_HOSTS];
};

static inline int index_of(int host)
{
    return host % SIM_MEMBERS;
}

void network_init(struct network *network, struct agenda *agenda, struct weather weather);
void network_free(struct network *network);

struct fabric *network_open(struct network *network, int host, uint8_t *granted,
                            uint64_t granted_bytes);

/* Like the fabric's close(), but leaves no crash mark to read. */
void network_power_off(struct network *network, int host);

/* From a host, towards whichever holds the index `to`. */
void network_cut(struct network *network, int from, int to, unsigned lanes);

/* Reports the link as down to that host. */
void network_break(struct network *network, int host, int peer);

/* transit.c: what moves things along. */
void transit_begin(struct sim_end *end, enum lane lane);
void transit_land_some(struct sim_end *end);
struct parcel *parcel_new(enum fabric_event_kind kind, int peer, const void *bytes, size_t length);
void parcel_push(struct parcel_list *list, struct parcel *parcel);
struct parcel *parcel_pop(struct parcel_list *list);
void parcel_deliver(struct sim_end *end, struct parcel *parcel);

static inline struct sim_end *far_end(const struct sim_end *end)
{
    return &end->port->network->ports[end->far_host].ends[end->port->index];
}

static inline bool is_joined(const struct sim_end *end)
{
    return end->session != 0 && far_end(end)->session == end->session;
}

#endif
