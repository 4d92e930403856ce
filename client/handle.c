#include "client/handle.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"

#define OPEN_FLAGS (BATON_OPEN_PINNED | BATON_OPEN_NETWORK)
#define DEFAULT_TIMEOUT_NS (5 * SECOND)
#define SPIN_NS (50 * MICROSECOND) /* about what a sleep and a wake-up would cost */

_Static_assert(BATON_MAX_ENTRY_BYTES == MAX_ENTRY_BYTES, "the public limit is the real one");

const char *baton_version(void)
{
    return PACKAGE_VERSION;
}

enum baton_code handle_fail(struct baton *client, enum baton_code code, const char *format, ...)
{
    struct error detail;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(detail.text, sizeof detail.text, format, arguments);
    va_end(arguments);
    error_set(&client->message, "%s: %s", baton_code_text(code), detail.text);
    return code;
}

enum baton_code handle_explain(struct baton *client, enum baton_code code, struct failure failure)
{
    if (failure.member == NO_MEMBER)
        handle_fail(client, code, "%s", cause_text(failure.cause));
    else
        handle_fail(client, code, "member %d %s", failure.member, cause_text(failure.cause));
    if (failure.cause == CAUSE_NO_MEMBER)
        route_list_sockets(&client->route, &client->message);
    return code;
}

bool copy_options(void *ours, size_t our_size, const void *theirs)
{
    if (theirs == NULL)
        return true;
    size_t their_size;
    memcpy(&their_size, theirs, sizeof their_size);
    if (their_size < sizeof their_size)
        return false;
    for (size_t i = our_size; i < their_size; i++) {
        if (((const uint8_t *)theirs)[i] != 0)
            return false;
    }
    memcpy(ours, theirs, min_u64(our_size, their_size));
    return true;
}

static enum baton_code connect_handle(struct baton *client, int pinned, bool network_only)
{
    route_init(&client->route, &client->config, pinned);
    client->route.network_only = network_only;
    client->open = route_connect(&client->route, time_after(clock_now_ns(), client->timeout_ns));
    if (client->open)
        return BATON_OK;
    enum baton_code code = route_was_denied(&client->route) ? BATON_DENIED : BATON_UNREACHABLE;
    error_set(&client->message, "%s. Tried:", baton_code_text(code));
    route_list_sockets(&client->route, &client->message);
    route_close(&client->route);
    return code;
}

enum baton_code baton_open(const struct baton_options *options, struct baton **client)
{
    if (client == NULL)
        return BATON_INVALID;
    struct baton *handle = *client = calloc(1, sizeof *handle);
    if (handle == NULL)
        return BATON_NO_RESOURCES;

    struct baton_options chosen = {0};
    if (!copy_options(&chosen, sizeof chosen, options) || (chosen.flags & ~OPEN_FLAGS) != 0)
        return handle_fail(handle, BATON_INVALID, "baton_options has a bad size, field or flag");
    if (config_load(&handle->config, chosen.hosts_file, &handle->message) < 0)
        return BATON_BAD_CONFIG;
    bool pinned = (chosen.flags & BATON_OPEN_PINNED) != 0;
    if (pinned && config_member(&handle->config, chosen.node) == NULL)
        return handle_fail(handle, BATON_INVALID, "%s lists no member %d", handle->config.path,
                           chosen.node);
    if (pipeline_init(&handle->pipeline, &handle->message) < 0)
        return BATON_NO_RESOURCES;

    handle->timeout_ns = chosen.timeout_ns != 0 ? chosen.timeout_ns : DEFAULT_TIMEOUT_NS;
    handle->spin_ns = handle->config.poll == POLL_EVENT ? 0 : SPIN_NS;
    return connect_handle(handle, pinned ? chosen.node : NO_MEMBER,
                          (chosen.flags & BATON_OPEN_NETWORK) != 0);
}

void baton_close(struct baton *client)
{
    if (client == NULL)
        return;
    if (client->open)
        route_close(&client->route);
    pipeline_free(&client->pipeline);
    free(client);
}

const char *baton_message(const struct baton *client)
{
    return client != NULL ? client->message.text : baton_code_text(BATON_NO_RESOURCES);
}

int baton_fd(struct baton *client)
{
    if (!handle_is_open(client))
        return -1;
    int descriptor = route_descriptor(&client->route);
    if (descriptor < 0)
        handle_fail(client, BATON_NO_RESOURCES, "cannot make a descriptor for the event loop");
    return descriptor;
}
