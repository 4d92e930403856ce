/*
 * TLS on a net_socket, by OpenSSL. Once the handshake is done, socket_read() and socket_write()
 * go through it.
 */
#ifndef BATON_NET_TLS_H
#define BATON_NET_TLS_H

#include "common/base/secret.h"
#include "net/socket.h"

#define TLS_RECORD_BYTES 16384

/* The most that a handshake may make its end read. Certificate chains take a few KiB. */
#define TLS_HANDSHAKE_BYTES 32768

struct ssl_st;
struct ssl_ctx_st;

/* Starting OpenSSL takes milliseconds, which the first connection would otherwise wait for. */
void tls_prepare(void);

/* A context with the settings that all of Baton's TLS has, or NULL. */
struct ssl_ctx_st *tls_new_context(void);

/*
 * TLS 1.3 with a key that both ends have, in place of certificates, and a fresh key exchange.
 * Both of these are false if memory is short.
 */
bool tls_start_keyed(struct net_socket *socket, const struct secret *key, bool is_caller);

/* As the listener. */
bool tls_start_certified(struct net_socket *socket, struct ssl_ctx_st *context);

enum tls_progress {
    TLS_DONE,
    TLS_WANTS_INPUT,
    TLS_WANTS_ROOM,
    TLS_FAILED, /* see tls_failure() */
};

enum tls_progress tls_handshake(struct net_socket *socket);

/* Why it broke; or NULL if the other end only went away. */
const char *tls_failure(const struct net_socket *socket);

/* After the handshake: a key that only this connection's two ends have. */
bool tls_export(const struct net_socket *socket, const char *purpose, struct secret *key);

struct ssl_st *tls_session(const struct net_socket *socket);

/* The rest is for socket.c. */
ssize_t tls_read(struct tls *tls, void *bytes, size_t capacity, enum socket_read_mode mode);
ssize_t tls_write(struct tls *tls, const struct iovec *parts, size_t count);
bool tls_has_input(const struct tls *tls);
bool tls_holds_bytes(const struct tls *tls);
void tls_end_output(struct tls *tls);
void tls_free(struct tls *tls);

#endif
