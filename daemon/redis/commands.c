#include "daemon/redis/commands.h"

#include "daemon/redis/state.h"

static void authenticate(struct connection *connection, struct word password)
{
    if (!secret_is(&connection->redis->host.place->secret, password.bytes, password.length)) {
        resp_error(&connection->out,
                   "WRONGPASS invalid username-password pair or user is disabled.");
        return;
    }
    connection_trust(connection);
    resp_status(&connection->out, "OK");
}

bool commands_run(struct connection *connection, const struct words *words)
{
    struct word name = words->at[0];
    if (word_is(name, "baton.session") && connection->out.buffer.length == 0 &&
        connection->input.length == connection->parser.checked)
        connection_hand_over(connection);
    else if (word_is(name, "auth") && words->count == 2)
        authenticate(connection, words->at[1]);
    else if (connection->stranger)
        resp_error(&connection->out, "NOAUTH Authentication required.");
    else if (word_is(name, "ping"))
        resp_status(&connection->out, "PONG");
    else
        resp_error(&connection->out, "ERR unknown command '%.*s'", WORD_SHOWN(name));
    return true;
}
