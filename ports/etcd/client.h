/*
 * Who is behind a connection. A call with a token is that user's. One without is the certificate's
 * user's, or else that of the process at the other end, if that is an admin on this host.
 */
#ifndef BATON_PORTS_ETCD_CLIENT_H
#define BATON_PORTS_ETCD_CLIENT_H

#include "net/common_name.h"
#include "ports/etcd/status.h"
#include "ports/gate.h"
#include "ports/port.h"

/* A user's name, a dot, a proof in hexadecimal, and a zero byte. */
#define TOKEN_BYTES (USER_NAME_BYTES + 65)

struct identity {
    struct caller caller;
    struct login login;
};

struct client {
    struct net_connection *net; /* broken, by net_break_soon(), when a user of it is removed */
    struct identity own;
    struct identity bearer; /* of its latest token */
    bool has_certificate;
    struct common_name certified;
    bool is_revoked;
    size_t calls;
    size_t bearer_calls;
};

/* `client` must stay where it is. It is closed after its calls have been detached. */
void client_open(struct client *client, const struct newcomer *newcomer);
void client_close(struct client *client);

/* Whose a call with that token is. The token is untrusted, and empty if there is none. */
struct status client_identify(struct client *client, const char *token, struct identity **identity);

/* A failure is to be held back for `pause_ms`. */
struct status client_log_in(struct client *client, const char *name, const char *password,
                            char token[TOKEN_BYTES], uint64_t *pause_ms);

#endif
