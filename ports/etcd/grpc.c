/* Moves each gRPC connection's bytes. */
#include "ports/etcd/grpc.h"

#include "ports/etcd/grpc_session.h"

#define RECEIVE_BYTES (64 * KIB)
#define STRANGER_RECEIVE_BYTES KIB
#define SEND_BYTES (32 * KIB)
#define SENDS_PER_TASK 8
#define LEAVING_MS 2000
#define LINGER_MS 500 /* a member that is stopping waits for it */

struct connection {
    struct client client;
    struct grpc_session *session;
    struct buffer output;
    struct task receive;
    struct task flush;
    bool is_overdue; /* as a stranger */
    LIST_ENTRY(connection) siblings;
};

static LIST_HEAD(, connection) connections;

/* Gives what is left of it. */
static struct net_connection *dissolve(struct connection *connection)
{
    struct net_connection *net = connection->client.net;
    grpc_session_close(connection->session);
    client_close(&connection->client);
    task_cancel(&connection->receive);
    task_cancel(&connection->flush);
    buffer_clear(&connection->output);
    LIST_REMOVE(connection, siblings);
    memory_give(connection, sizeof *connection);
    return net;
}

static void close_connection(struct connection *connection)
{
    net_close(dissolve(connection));
}

static void discard_input(void *owner, int events)
{
    (void)events;
    struct net_connection *net = owner;
    if (!socket_discard_input(&net->socket))
        net_close(net);
}

static void stop_lingering(void *net, int cause)
{
    (void)cause;
    net_close(net);
}

/* A client whose next write failed would never read that its calls may go elsewhere. */
static void linger(struct connection *connection)
{
    static const struct net_handlers handlers = {.ready = discard_input, .broken = stop_lingering};
    struct net_connection *net = dissolve(connection);
    net_hand_over(net, &handlers, net);
    socket_end_output(&net->socket);
    net_set_deadline(net, LINGER_MS);
    net_watch(net, UV_READABLE);
}

/* Sends what the socket takes at once, and plans to go on if that is much. False if it is broken.
 */
static bool send_some(struct connection *connection)
{
    struct buffer *output = &connection->output;
    for (int sends = 0; sends < SENDS_PER_TASK; sends++) {
        if (!grpc_session_send(connection->session, output, SEND_BYTES))
            return false;
        size_t unsent = output->length;
        if (unsent == 0)
            return true;
        ssize_t length = socket_write(&connection->client.net->socket,
                                      &(struct iovec){buffer_bytes(output), unsent}, 1);
        if (length < 0)
            return false;
        buffer_consume(output, (size_t)length);
        if ((size_t)length < unsent || unsent < SEND_BYTES)
            return true;
    }
    task_plan(&connection->flush);
    return true;
}

static void flush(void *context)
{
    struct connection *connection = context;
    if (!send_some(connection))
        close_connection(connection);
    else if (connection->output.length == 0 && grpc_session_is_over(connection->session))
        linger(connection);
    else
        net_watch(connection->client.net,
                  (grpc_session_wants_input(connection->session) ? UV_READABLE : 0) |
                      (connection->output.length > 0 ? UV_WRITABLE : 0));
}

/* It counts as the user's that it has logged in as last. */
static unsigned whose(const struct client *client)
{
    const struct identity *identity =
        client->bearer.login.is_listed ? &client->bearer : &client->own;
    return client->net->stranger ? TASK_OF_STRANGER : TASK_OF_USER(identity->caller.login.user);
}

static void receive(void *context)
{
    static uint8_t received[RECEIVE_BYTES];
    struct connection *connection = context;
    struct net_connection *net = connection->client.net;
    ssize_t length =
        socket_read(&net->socket, received, net->stranger ? STRANGER_RECEIVE_BYTES : RECEIVE_BYTES,
                    SOCKET_TAKE);
    if (length < 0 || !grpc_session_receive(connection->session, received, (size_t)length)) {
        close_connection(connection);
        return;
    }
    connection->receive.whose = connection->flush.whose = whose(&connection->client);
    net_watch(net, net->events);
}

static void on_events(void *owner, int events)
{
    struct connection *connection = owner;
    if ((events & UV_READABLE) != 0)
        task_plan(&connection->receive);
    if ((events & UV_WRITABLE) != 0)
        task_plan(&connection->flush);
}

/* A user's client also connects to members that it has no call for yet, and may be making one. */
static void on_broken(void *owner, int cause)
{
    struct connection *connection = owner;
    if (cause != NET_DEADLINE_PASSED || connection->is_overdue) {
        close_connection(connection);
        return;
    }
    connection->is_overdue = true;
    net_set_deadline(connection->client.net, LEAVING_MS);
    grpc_session_leave(connection->session);
}

void grpc_adopt(const struct newcomer *newcomer)
{
    static const struct net_handlers handlers = {.ready = on_events, .broken = on_broken};
    struct connection *connection = memory_take(sizeof *connection);
    client_open(&connection->client, newcomer);
    connection->output = ETCD_BUFFER;
    connection->receive = (struct task){receive, connection, .whose = whose(&connection->client)};
    connection->flush = (struct task){flush, connection, .whose = whose(&connection->client)};
    connection->session = grpc_session_open(&connection->client, &connection->flush);
    LIST_INSERT_HEAD(&connections, connection, siblings);
    net_hand_over(newcomer->connection, &handlers, connection);
}

void grpc_leave(void)
{
    for (struct connection *connection = LIST_FIRST(&connections); connection != NULL;
         connection = LIST_NEXT(connection, siblings))
        grpc_session_leave(connection->session);
}

void grpc_close(void)
{
    struct connection *next = LIST_FIRST(&connections);
    while (next != NULL) {
        struct connection *connection = next;
        next = LIST_NEXT(connection, siblings);
        linger(connection);
    }
}
