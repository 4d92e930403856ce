/*
 * Takes stock clients through the TLS handshake, at any port, with the certificates of the moment.
 * Anybody can begin one, so they are bounded in number and time, and get a third of the main
 * thread's time at most, which their sources have in turn. A process has one of these.
 */
#ifndef BATON_PORTS_TLS_ACCEPT_H
#define BATON_PORTS_TLS_ACCEPT_H

#include "common/config/config.h"
#include "net/caller.h"
#include "net/common_name.h"
#include "net/connection.h"

#define TLS_FIRST_BYTE 0x16

/* Those that have begun, and so hold memory. A port's quota bounds those that wait for a turn. */
#define TLS_MAX_HANDSHAKES 256
#define TLS_HANDSHAKE_MS 5000

#define PLAIN_PASSWORD_TEXT "this member has a certificate, and takes no password without TLS"

/* Its owner fills in the first four fields, and zeroes the rest. */
struct tls_acceptance {
    struct net_connection *connection;
    struct caller *caller;
    /* Must hand the connection on, or close it. If it is not open, it must close it. */
    void (*ended)(void *owner, bool is_open);
    void *owner;

    struct tls_source *source; /* NULL unless it is under way */
    uint64_t deadline_ms;
    bool is_ready;
    TAILQ_ENTRY(tls_acceptance) siblings;
    TAILQ_ENTRY(tls_acceptance) ready_siblings;
    TAILQ_ENTRY(tls_acceptance) begun_siblings;
};

/* Reads the certificates, if the hosts file names any. It needs no loop. */
int tls_accept_load(const struct config *config, struct error *error);

/* Reads them again, and logs the outcome. If that fails, it keeps those that it has. */
void tls_accept_reload(const struct config *config);

void tls_accept_open(uv_loop_t *loop, const struct config *config);
void tls_accept_close(void); /* once the ports have closed */

bool tls_accept_is_on(void);

/* Takes the connection's events until it calls ended(), from the loop. Its quota stays. */
void tls_accept(struct tls_acceptance *acceptance);

/* For an owner that closes the connection meanwhile. Fine if it is not under way. */
void tls_accept_withdraw(struct tls_acceptance *acceptance);

/* Whether the client has shown a certificate, which has then been verified. */
bool tls_client_name(const struct net_socket *socket, struct common_name *name);

#endif
