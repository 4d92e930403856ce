/*
 * The HTTP port's connections, from their arrival until libmicrohttpd has done with them. It is
 * given the socket itself, or if the member has a certificate, the end of a relay.
 */
#ifndef BATON_PORTS_HTTP_CALLERS_H
#define BATON_PORTS_HTTP_CALLERS_H

#include "net/capacity.h"
#include "ports/gate.h"
#include "ports/tls_accept.h"

/* For a connection's whole life, which is one request: a trickle of bytes does not extend it. */
#define HTTP_LIFE_SECONDS 5U

/* When the port is full, a caller makes way only for one that stands at least as high. */
enum http_standing {
    HTTP_VACANT,
    HTTP_STRANGER,
    HTTP_USER,
    HTTP_LISTED, /* its address may ask without a login */
};

struct http_caller {
    struct http_callers *all;
    enum http_standing standing;
    struct caller caller;
    struct in6_addr host;
    uint64_t number; /* in order of arrival */
    uint64_t deadline_ms;

    /* With a certificate, it has these in turn. */
    struct net_connection *net;
    struct tls_acceptance tls;
    struct relay *relay;

    int fd;                            /* the library's, or -1 */
    struct MHD_Connection *connection; /* while the library has it */

    bool is_encrypted;
    bool has_certificate;
    struct common_name certified;
    struct login login;
    bool has_failed;    /* to log in, and has had its pause or is in it */
    uint64_t resume_ms; /* zero unless it is in that */
};

struct http_callers {
    uv_loop_t *loop;
    struct MHD_Daemon *library;
    void (*wake)(void *context); /* has the library run, and callers_tick() called, from the loop */
    void *context;

    uint64_t arrivals;
    struct http_caller at[HTTP_MAX_CONNECTIONS];
};

/* Takes over `fd`. False, and that is still open, if all places are held by its betters. */
bool callers_add(struct http_callers *callers, int fd, const struct sockaddr *from,
                 enum http_standing standing);

/* The library has started on a connection, or has ended it. */
void callers_note_start(struct http_callers *callers, struct MHD_Connection *connection);
void callers_note_end(struct http_callers *callers, struct MHD_Connection *connection);

/* NULL if it has been hung up on. */
struct http_caller *callers_find(struct http_callers *callers,
                                 const struct MHD_Connection *connection);

/* Those that no user or listed address holds. */
size_t callers_free_places(const struct http_callers *callers);

/* From the library's handler, which is called again after that long. */
void caller_pause(struct http_caller *caller, uint64_t pause_ms);

/* Ends pauses and lives that are over. Gives the time until the next, or UINT64_MAX. */
uint64_t callers_tick(struct http_callers *callers);

void callers_hang_up(struct http_callers *callers);

#endif
