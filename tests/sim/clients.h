/*
 * The clients. Each runs the shipped session engine: as libbaton does, with several links to choose
 * from, or as a port does, with one link, independent operations and opaque ids.
 */
#ifndef BATON_TESTS_SIM_CLIENTS_H
#define BATON_TESTS_SIM_CLIENTS_H

#include "session/session.h"
#include "tests/sim/model.h"

#define SIM_CLIENTS (LEDGER_CLIENTS / 2) /* each has sequenced appends, and opaque ones */
#define SIM_QUEUE_BYTES 4096
#define SIM_IN_FLIGHT 32
#define SIM_LINKS 3
#define SIM_STRAYS 8
#define SIM_MACHINE_NAME "m"
#define SIM_ENTRY_BYTES 704

struct host;
struct world;

/* What the operator wants. A kind of zero is nothing. */
struct change {
    enum request_kind kind;
    int host;
};

struct call {
    struct operation operation;
    uint64_t number; /* an append's, among all clients' */
    uint64_t floor;  /* the commit index or revision when it was submitted */
    uint64_t began_ns;
    uint64_t rebuilds;    /* the model's, then */
    int lease;            /* that it grants or renews */
    struct change change; /* if it is made for the operator */
    bool proves_nothing;  /* it straddles a recovery, which may give up anything */
    bool is_repeat;       /* of a call with the same opaque id, whose outcome stayed unknown */
    bool keeps_date;      /* the one that that call had */
    alignas(8) uint8_t payload[SIM_ENTRY_BYTES];
};

struct client_link {
    struct link link; /* first, so that its callbacks can find the rest */
    struct client *client;
    struct host *host; /* stays while the member has yet to notice that the link is down */
    struct member_session *session;
    struct session_page page;
    uint8_t queues[2 * SIM_QUEUE_BYTES];
};

/* What a KEYS_SYNC has given. */
struct key_read {
    struct lookup_terms terms;
    int64_t floor;
    uint64_t rebuilds;
};

struct key_client {
    int lease;
    int64_t token; /* the latest holder's that it has been told of */
    struct key_read synced;
    struct key_read asked; /* by the latest lookup */
    struct kv_query query;
    alignas(8) uint8_t bytes[128];
    int64_t watch_from;
    int64_t watch_revision;
    uint64_t watch_step;
    bool watched[MODEL_EVENTS];
    bool progressed;
};

struct replica_client {
    struct snapshot_order order;
    const struct ledger_record *covered;
    uint64_t snapshot_id;
    uint64_t bytes;
    bool has_turn;
};

struct client {
    struct client_link links[SIM_LINKS + 1]; /* the route's, and last the one for strays */
    struct world *world;
    int number;
    bool is_port;
    uint64_t era;              /* that of its members, when its links were opened */
    uint64_t chaos_timeout_ns; /* for each call */
    struct session session;
    struct call calls[SIM_IN_FLIGHT];
    struct operation *slots[SIM_IN_FLIGHT];
    uint8_t held[SIM_QUEUE_BYTES];

    uint64_t opaque_ids;
    uint64_t doomed_end; /* the calls before this one were submitted behind a failed append */
    /* Attempts that were left with a member, which may have been frozen: they can come late. */
    struct call strays[SIM_STRAYS];
    uint64_t stray_count;

    struct key_client keys;
    struct replica_client replica;
    uint64_t read_from;
    bool verified;
    alignas(8) uint8_t answer[READ_REPLY_BYTES];

    uint64_t appends_from; /* progress counts appends from this number on */
    bool progressed;
    bool read_after_progress;
};

/* clients.c */
void client_start(struct client *client, struct world *world, int number);
void clients_lose(struct host *host);

/* For scenarios. Detaching gives up every call. A query is asked only if there is no other. */
void client_attach(struct client *client, struct host *host);
void client_detach(struct client *client);
void client_ask(struct client *client, enum request_kind kind);
void client_ask_change(struct client *client, struct change change);
void client_ask_barrier(struct client *client);

/* client_links.c */
void client_require(const struct client *client, bool holds, const char *otherwise);
void client_links_init(struct client *client);

/* Clients share users. In some runs, a retry through another link is another user's. */
bool clients_change_users(const struct world *world);
uint8_t client_link_user(const struct client_link *link);

void client_link_open(struct client_link *link, struct host *host);

/* Closes it as if its socket had. The engine finds that out for the current one. */
void client_link_end(struct client_link *link);

/* The member notices that it is down, unless that is in the middle of a step. */
void client_link_release(struct client_link *link);

/* Sends a stray to that host, past the engine. Nobody waits for its answer. */
void client_send_stray(struct client *client, struct host *host);
bool client_is_attached(const struct client *client);

/* appends.c. A call is drawn only if there is room in the ledger. */
bool appends_draw(struct client *client, struct call *call);
void appends_redate(struct operation *operation);
void appends_check(struct client *client, const struct call *call);

/* Whether a port's client sends that call again by itself, and if so makes it ready for that. */
bool appends_try_again(struct client *client, struct call *call);
bool appends_match(const struct world *world, uint64_t index, const struct entry_header *header,
                   const uint8_t *bytes);

/* key_calls.c. The second makes an append that has been drawn a fenced one. */
void key_calls_draw(struct client *client, struct call *call);
void key_calls_fence(struct client *client, struct call *call);
void key_calls_check(struct client *client, const struct call *call);

/* key_lookups.c. The last: whether that member's store is the model's. */
bool key_lookups_ask(struct client *client);
void key_lookups_check(struct client *client, bool is_current);
bool key_lookups_match(const struct host *host);

/* machine_calls.c */
void machine_calls_draw(struct client *client, struct call *call);
void machine_calls_check(struct client *client, const struct call *call);
void machine_calls_propose(struct client *client, struct request *request);

static inline struct call *client_call(struct client *client, uint64_t number)
{
    return &client->calls[number % SIM_IN_FLIGHT];
}

#endif
