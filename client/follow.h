/* Keeps a route's links in step with the cluster's list of members. */
#ifndef BATON_CLIENT_FOLLOW_H
#define BATON_CLIENT_FOLLOW_H

#include "client/route.h"

/* Gives each member in the directory a link that knows where it is. */
void follow_directory(struct route *route);

void follow_list(struct route *route, const struct configuration *configuration);

/* Reads the hosts file again, now and then, for as long as no member leads to a leader. */
void follow_file(struct route *route, uint64_t now_ns);

/* Whether the link's member has a list that it should be asked for. A pinned route needs none. */
static inline bool follow_wants_list(const struct route *route, const struct link *link)
{
    uint32_t shown = link_configuration_version(link);
    return shown != route->directory.version && shown != link->asked_version && shown != 0 &&
           !link->owes_list && !link_is_forked(link) && route->pinned == NO_MEMBER;
}

/* The caller has made sure that there is room, and that no other status is awaited. */
void follow_ask(struct link *link);

/* Takes the answer. False if it makes no sense. */
bool follow_take_reply(struct route *route, struct link *link, const struct reply *reply,
                       struct slice payload);

#endif
