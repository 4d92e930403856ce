/* Keeps a dialer's links in step with the cluster's list of members. */
#ifndef BATON_CLIENT_FOLLOW_H
#define BATON_CLIENT_FOLLOW_H

#include "client/dialer.h"

/* Gives each member in the directory a link that knows where it is. */
void follow_directory(struct dialer *dialer);

void follow_list(struct dialer *dialer, const struct configuration *configuration);

/* Reads the hosts file again, now and then, for as long as no member leads to a leader. */
void follow_file(struct dialer *dialer, uint64_t now_ns);

/* Whether the link's member has a list that it should be asked for. A pinned handle needs none. */
static inline bool follow_wants_list(const struct dialer *dialer, const struct link *link)
{
    uint32_t shown = link_configuration_version(link);
    return shown != dialer->directory.version && shown != link->asked_version && shown != 0 &&
           !link->owes_list && !link_is_forked(link) && dialer->pinned == NO_MEMBER;
}

#endif
