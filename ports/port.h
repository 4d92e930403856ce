/* What a port is given, and what it offers the listener. All of this is for the main thread. */
#ifndef BATON_PORTS_PORT_H
#define BATON_PORTS_PORT_H

#include "net/connection.h"
#include "net/directory.h"
#include "net/keyring.h"
#include "ports/arrivals.h"
#include "ports/session_queue.h"
#include "ports/statistics_buffer.h"

#define PORT_MAX_OPENING_BYTES 32

/* What the port for etcd's API shows to those who monitor it. */
struct etcd_figures {
    uint64_t calls;
    uint64_t watchers;
    uint64_t memory_bytes;
};

struct port_host {
    uv_loop_t *loop;
    const struct place *place;
    const struct capacity *capacity;
    struct directory *directory;
    const struct keyring *keyring;
    struct session_queue *sessions;
    struct statistics_buffer *statistics;
    struct etcd_figures (*etcd_figures)(void);
    struct arrivals *arrivals; /* the listener adds this */
};

/*
 * A client that has been admitted. Nothing has been taken from its connection, which is watched for
 * input, and counts in the listener's quota. If it is a stranger there, it must log in.
 */
struct newcomer {
    struct net_connection *connection;
    struct caller caller;
    uint64_t id; /* in order of arrival, from 1 */
    struct backlog_mark backlog;
    const char *opening; /* of its port's, the one that it begins with */
};

/* A protocol on the client port. A process has one of each, which keeps its state to itself. */
struct port {
    /* What its clients may begin with, and then NULL. "" stands for anything. */
    const char *const *openings;
    bool has_own_quota; /* so it is given its clients even if the listener's is full */
    bool takes_tls;     /* it may also be spoken inside TLS, with tls_cert */

    void (*open)(const struct port_host *host);
    void (*adopt)(const struct newcomer *newcomer); /* takes the connection over */
    void (*close)(void); /* passes on the member's last replies, and ends all connections */
};

extern const struct port native_port, etcd_port, redis_port;

struct etcd_figures etcd_port_figures(void);

#endif
