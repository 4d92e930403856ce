/* The addresses of the other members. Names are resolved off the loop's thread, and again later. */
#ifndef BATON_DAEMON_DIRECTORY_H
#define BATON_DAEMON_DIRECTORY_H

#include <uv.h>

#include "daemon/place.h"

#define DIRECTORY_ADDRESSES 8

struct address_list {
    int count;
    struct sockaddr_storage addresses[DIRECTORY_ADDRESSES];
};

struct listing {
    const struct config_member *member; /* NULL unless this index is another member's */
    struct address_list known;
    unsigned turn;
    bool ever_answered;
    uint64_t next_lookup_ms;

    bool resolving; /* while set, the rest belongs to the resolver's thread */
    uv_work_t work;
    struct address_list found;
    struct error error;
};

struct directory {
    uv_loop_t *loop;
    struct listing listings[MAX_MEMBERS];
};

void directory_open(struct directory *directory, uv_loop_t *loop, const struct place *place);

/* Looks the member up again in the background, unless that was done within the last second. */
void directory_refresh(struct directory *directory, int member);

/* The member's addresses in that family, each in turn. NULL if none is known. */
const struct sockaddr_storage *directory_next(struct directory *directory, int member, int family);

bool directory_lists(const struct directory *directory, int member, const struct sockaddr *address);

/* Whether the member's first lookup has ended, well or badly. */
bool directory_has_answer(const struct directory *directory, int member);

/* A lookup cannot be cancelled, and the loop does not end while there is one. */
bool directory_is_busy(const struct directory *directory);

#endif
