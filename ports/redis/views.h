/* Makes reads linearizable. All that wait at one time share one barrier. */
#ifndef BATON_PORTS_REDIS_VIEWS_H
#define BATON_PORTS_REDIS_VIEWS_H

#include "ports/redis/connection.h"
#include "ports/upstream.h"

#define VIEWS_SLOTS 4

struct views {
    struct upstream upstream; /* its own, so that appends held up by a full disk stop no reader */
    struct operation *slots[VIEWS_SLOTS];
    struct operation oldest, era, commit; /* a round's barriers, in their order */
    struct connection_list waiting;
    uint64_t round;
    bool asking;
    uint64_t shown_ms;  /* to the blocked readers */
    struct eras eras;   /* none is lacking in a view that is handed out */
    struct view latest; /* all zeros while the eras are not those of the newest lineage heard of */
};

void views_init(struct views *views, const struct upstream_host *host);
void views_close(struct views *views);

/* The connection has a task, which fails if no majority confirms a view in time. */
void views_await(struct connection *connection,
                 void (*viewed)(struct connection *connection, struct view view));

/* An append has been acknowledged with that index. */
void views_hear_of(struct views *views, uint64_t commit, struct lineage lineage);

void views_send(struct redis *redis);

#endif
