#include "client/cli/roster.h"

#include "client/handle.h"

void roster_fetch(const struct baton_options *options, struct roster *newest)
{
    struct baton *client;
    const struct baton_status *status;
    if (baton_open(options, &client) == BATON_OK && baton_get_status(client, &status) == BATON_OK) {
        const struct roster *roster = &client->view.report.roster;
        if (roster->version != 0 && roster_is_newer(roster, newest))
            *newest = *roster;
    }
    baton_close(client);
}
