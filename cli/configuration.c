#include "cli/configuration.h"

#include "client/handle.h"

void configuration_fetch(const struct baton_options *options, struct configuration *newest)
{
    struct baton *client;
    const struct baton_status *status;
    if (baton_open(options, &client) == BATON_OK && baton_get_status(client, &status) == BATON_OK) {
        const struct configuration *configuration = &client->view.report.configuration;
        if (configuration->version != 0 && configuration_is_newer(configuration, newest))
            *newest = *configuration;
    }
    baton_close(client);
}
