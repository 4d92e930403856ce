#include "client/follow.h"

#include "client/query.h"

#define REREAD_EVERY_NS (250 * MILLISECOND)

/* Links never move or go, since sessions point into them. */
static struct link *link_for(struct route *route, int member)
{
    for (size_t i = 0; i < route->link_count; i++) {
        if (route->links[i].member == member)
            return &route->links[i];
    }
    struct link *link = &route->links[route->link_count++];
    *link = (struct link){.member = member, .socket = -1, .why_down = "not tried yet"};
    return link;
}

void follow_directory(struct route *route)
{
    if (route->followed == route->directory.revision)
        return;
    route->followed = route->directory.revision;
    route->wanted = route->pinned == NO_MEMBER ? route->directory.members : 0;
    struct config_member places[MEMBER_PLACES];
    if (route->pinned != NO_MEMBER &&
        directory_places(&route->directory, route->pinned, places) > 0)
        route->wanted = member_bit(route->pinned);
    FOR_MEMBERS (member, route->wanted) {
        size_t count = directory_places(&route->directory, member, places);
        whereabouts_set_places(&link_for(route, member)->whereabouts, places, count);
    }
    route->dialled_ns = route->next_look_ns = 0;
}

void follow_list(struct route *route, const struct configuration *configuration)
{
    directory_learn(&route->directory, configuration);
    follow_directory(route);
}

void follow_file(struct route *route, uint64_t now_ns)
{
    const struct link *best = route->best;
    bool served = best != NULL && best->state == LINK_UP && !best->silent && best->epoch != 0;
    bool due = !served && now_ns >= route->reread_at_ns;
    if (served || due)
        route->reread_at_ns = now_ns + REREAD_EVERY_NS;
    if (!due)
        return;
    /* Whoever answers next may have been restored from a backup, and count its lists afresh. */
    if (best == NULL)
        route->directory.version = 0;
    directory_reread(&route->directory, route->config->path);
    follow_directory(route);
}

void follow_ask(struct link *link)
{
    struct request request = {.kind = REQUEST_STATUS};
    link->asked_version = link_configuration_version(link);
    link->owes_list = true;
    queue_put(&link->requests, &request, sizeof request);
    link_publish(link);
}

bool follow_take_reply(struct route *route, struct link *link, const struct reply *reply,
                       struct slice payload)
{
    struct status_report report;
    link->owes_list = false;
    if (!query_read_status(&report, reply, payload))
        return false;
    follow_list(route, &report.configuration);
    return true;
}
