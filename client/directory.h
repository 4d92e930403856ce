/*
 * Whom a handle may dial, and where. The cluster's list decides once a member has shown it. The
 * hosts file serves before that, and again whenever the list leads nowhere. The file only has
 * to lead to one of the cluster's present members, so its other lines may lead anywhere.
 */
#ifndef BATON_CLIENT_DIRECTORY_H
#define BATON_CLIENT_DIRECTORY_H

#include "common/config/survey.h"
#include "common/wire/session_hello.h"

#define MEMBER_PLACES 2
#define ENDPOINT_ADDRESSES 4 /* for each place */

struct directory {
    struct configuration listed; /* the cluster's, or empty */
    struct configuration filed;
    uint32_t version;  /* of `listed`, or zero if any list is to be believed over it */
    uint16_t members;  /* to be dialled */
    uint16_t own;      /* those of `filed` that the handle's own cluster has listed */
    uint32_t revision; /* advances when those or their addresses may have changed */

    struct survey survey; /* of which members are on this host. It begins when it is first needed */
    uint32_t surveyed;    /* the revision that it is of */
    uint64_t surveyed_ns; /* when it took that */
    uint64_t renewed_ns;
};

/* What a handle remembers about reaching one member, between connections. Starts zeroed. */
struct endpoint {
    struct config_member places[MEMBER_PLACES];
    size_t place_count;
    struct sockaddr_storage addresses[MEMBER_PLACES * ENDPOINT_ADDRESSES]; /* of its client port */
    size_t count;
    size_t next;                           /* the one that worked last, or is to be tried */
    struct lookup *lookups[MEMBER_PLACES]; /* under way, or NULL */
    struct lookup *answers[MEMBER_PLACES]; /* the latest with an address, or else the latest */
    uint64_t resolve_at_ns;
    uint64_t prefer_until_ns; /* till then, it waits for every place's first answer */
    bool awaits_name;         /* its last dial was put off for that */
    uint64_t dial_at_ns;
    uint64_t pause_ns;
    bool here;                 /* its Unix socket has answered, so the network leads nowhere else */
    uint64_t foreign_until_ns; /* that socket was another cluster's, and is left alone till then */
};

void directory_init(struct directory *directory, const struct config *config);
void directory_close(struct directory *directory);

/* Takes a member's list, if that is committed and is news. */
void directory_learn(struct directory *directory, const struct configuration *configuration);

/* Adds the members that the file has now. One that cannot be read adds those that it had. */
void directory_reread(struct directory *directory, const char *path);

/* Tells an endpoint where its member is. Other places than before hold from the next dial. */
void directory_locate(const struct directory *directory, int member, struct endpoint *endpoint);

/* Which members are on this host, as far as is known by now. It never waits. */
const struct survey *directory_survey(struct directory *directory, uint64_t now_ns);

/* Takes what answers there are, and asks again if they are old. A failure may set `awaits_name`. */
int endpoint_resolve(struct endpoint *endpoint, uint64_t now_ns, struct error *error);

/* Forgets its addresses, and ends its lookups. */
void endpoint_forget(struct endpoint *endpoint);

/*
 * At a Unix socket, which no address has led to. Failure names the member's address and its hosts
 * file. Waits for the resolver only if the addresses differ as they are written.
 */
int directory_check_hello(struct session_hello *hello, const struct directory *directory,
                          struct endpoint *endpoint, struct error *error);

/*
 * A removed member's host may have joined another cluster, and then an old file leads to two. Of
 * those that answer while the handle opens, its own is the one with the most of the file's members.
 */
void directory_choose_cluster(struct directory *directory,
                              const struct configuration_digest *members, bool opening);

/* Whether a member with that list is of another cluster than the one that was chosen. */
bool directory_excludes(const struct directory *directory,
                        const struct configuration_digest *members);

#endif
