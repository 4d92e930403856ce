#include "fabric/ofi/connection.h"

#include <rdma/fi_cm.h>
#include <stdio.h>
#include <stdlib.h>

static_assert(sizeof(void *) == sizeof(uint64_t), "a label fits an operation's context");

bool ofi_connection_check(struct ofi_connection *connection, long result)
{
    if (connection->failure == 0)
        connection->failure = (int)labs(result);
    return connection->failure == 0;
}

void ofi_connection_open(struct ofi_connection *connection, struct ofi_provider *provider,
                         struct fi_info *info)
{
    assert(connection->endpoint == NULL);
    *connection =
        (struct ofi_connection){.number = ++provider->connections_made, .landed = provider->landed};
    struct fid_ep *endpoint;
    if (!ofi_connection_check(connection, fi_endpoint(provider->domain, info, &endpoint, NULL)))
        return;
    connection->endpoint = endpoint;
    int result = fi_ep_bind(endpoint, &provider->events->fid, 0);
    if (result == 0)
        result = fi_ep_bind(endpoint, &provider->completions->fid, FI_TRANSMIT | FI_RECV);
    ofi_connection_check(connection, result == 0 ? fi_enable(endpoint) : result);
}

void ofi_connection_call(struct ofi_connection *connection, const struct sockaddr_storage *address,
                         struct ofi_call call)
{
    call.connection = connection->number;
    if (connection->failure == 0)
        ofi_connection_check(connection,
                             fi_connect(connection->endpoint, address, &call, sizeof call));
}

void ofi_connection_answer(struct ofi_connection *connection, const struct ofi_call *call)
{
    connection->caller_number = call->connection;
    if (connection->failure == 0)
        ofi_connection_check(connection, fi_accept(connection->endpoint, NULL, 0));
}

void ofi_connection_close(struct ofi_connection *connection)
{
    int result = connection->endpoint != NULL ? fi_close(&connection->endpoint->fid) : 0;
    if (result != 0) {
        (void)fprintf(stderr, "cannot close a libfabric endpoint, so its writes may go on: %s\n",
                      ofi_library.strerror(-result));
        abort();
    }
    *connection = (struct ofi_connection){0};
}

struct ofi_connection ofi_connection_take(struct ofi_connection *place)
{
    struct ofi_connection taken = *place;
    *place = (struct ofi_connection){0};
    return taken;
}

const char *ofi_connection_why(const struct ofi_connection *connection)
{
    /* What was posted is cancelled when the other end closes, whichever is reported first. */
    if (connection->failure == FI_ECANCELED || connection->failure == FI_ESHUTDOWN ||
        connection->failure == FI_ENOTCONN)
        return "the connection was closed";
    return ofi_library.strerror(connection->failure);
}
