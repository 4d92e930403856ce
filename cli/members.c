#include "cli/members.h"
#include "cli/output.h"

#include <stdio.h>
#include <string.h>

#include "client/handle.h"
#include "common/config/survey.h"

#define CONNECTING_NS (2 * SECOND)
#define POLL_NS (5 * MILLISECOND)

uint16_t members_required_here(const struct config *config, int only)
{
    uint16_t local = survey_members_here(config, only);
    if (local == 0 && only != NO_MEMBER)
        exit_usage("%s lists no member %d on this host", config->path, only);
    if (local == 0 && config->listen[0] != '\0')
        exit_usage("%s sets listen: say which member is on this host, with --node", config->path);
    if (local == 0)
        exit_usage("%s lists no address of this host; `batond --check` compares them",
                   config->path);
    return local;
}

void members_fetch(const struct baton_options *options, struct configuration *newest)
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

json_t *member_or_null(int member)
{
    return member < 0 ? json_null() : json_integer(member);
}

json_t *members_json(uint16_t members)
{
    json_t *list = json_array();
    FOR_MEMBERS (member, members)
        json_array_append_new(list, json_integer(member));
    return list;
}

const struct baton_member *status_member(const struct baton_status *status, int index)
{
    for (size_t i = 0; i < status->member_count; i++) {
        if (status->members[i]->index == index)
            return status->members[i];
    }
    return NULL;
}

bool status_is_of_a_fork(const struct baton_status *status)
{
    const struct baton_member *self = status_member(status, status->node);
    return self != NULL && self->role == BATON_ROLE_FORKED;
}

const char *status_address(const struct baton_member *member, char text[MEMBER_TEXT_BYTES])
{
    struct config_member listed = {.port = (uint16_t)member->port};
    (void)snprintf(listed.address, sizeof listed.address, "%s", member->address);
    return listed.address[0] != '\0' ? config_member_text(&listed, text) : "-";
}

int status_address_width(const struct baton_status *status)
{
    char text[MEMBER_TEXT_BYTES];
    size_t width = strlen("ADDRESS");
    for (size_t i = 0; i < status->member_count; i++)
        width = max_u64(width, strlen(status_address(status->members[i], text)));
    return (int)width;
}

const struct baton_status *await_members(const struct invocation *invocation, struct baton *client,
                                         member_test *is_ready, int only)
{
    /* A member that is really down must leave the command time for its own work. */
    uint64_t deadline_ns =
        clock_now_ns() + min_u64(CONNECTING_NS, invocation->options.timeout_ns / 2);
    for (;;) {
        const struct baton_status *status;
        exit_on_failure(client, baton_get_status(client, &status));
        bool ready = true;
        for (size_t i = 0; ready && i < status->member_count; i++) {
            const struct baton_member *member = status->members[i];
            if (only == NO_MEMBER || only == member->index)
                ready = is_ready(status, member);
        }
        if (ready || status_is_of_a_fork(status) || clock_now_ns() >= deadline_ns)
            return status;
        pause_for(POLL_NS);
    }
}

json_t *holder_json(const struct baton_status *status)
{
    return json_pack("{ss sI}", "machine", status->holder, "from", (json_int_t)status->held_from);
}
