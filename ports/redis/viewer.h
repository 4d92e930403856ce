/* Makes reads linearizable. All that wait at one time share one barrier. */
#ifndef BATON_PORTS_REDIS_VIEWER_H
#define BATON_PORTS_REDIS_VIEWER_H

#include "ports/redis/connection.h"
#include "ports/redis/courier.h"

struct viewer {
    struct courier courier; /* its own, so that appends held up by a full disk stop no reader */
    struct connection_list waiting;
    uint64_t round;
    bool asking;
    uint64_t shown_ms; /* to the blocked readers */
    struct outcome oldest;
    struct eras eras;   /* none is lacking in a view that is handed out */
    struct view latest; /* all zeros while the eras are not those of the newest lineage heard of */
};

void viewer_init(struct viewer *viewer, struct redis *redis);
void viewer_close(struct viewer *viewer);

/* The connection has a task, which fails if no majority confirms a view in time. */
void viewer_await(struct connection *connection,
                  void (*viewed)(struct connection *connection, struct view view));

/* An append has been acknowledged with that index. */
void viewer_hear_of(struct viewer *viewer, uint64_t commit, struct lineage lineage);

void viewer_send(struct redis *redis);

#endif
