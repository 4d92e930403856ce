/* The libuv thread's side of client sessions: it makes their memory, and frees it. */
#ifndef BATON_DAEMON_GREETER_H
#define BATON_DAEMON_GREETER_H

#include "daemon/client.h"
#include "daemon/directory.h"
#include "daemon/mailbox.h"

struct greeter {
    const struct place *place;
    const struct directory *directory;
    struct mailbox *protocol;
    struct client_list clients;
    size_t count;
};

/*
 * Greets the client on socket `fd` and passes it to the protocol thread, or turns it away.
 * `caller` is NULL for a session that many share.
 */
void greeter_admit(struct greeter *greeter, int fd, const struct caller *caller);

/* For a client that the protocol thread has given back. */
void greeter_release(struct greeter *greeter, struct client *client);

/* Once the protocol thread has ended. */
void greeter_close(struct greeter *greeter);

#endif
