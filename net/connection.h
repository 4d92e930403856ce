/*
 * A socket on a libuv loop, with a deadline, and with an owner who can hand it on. The owner reads
 * and writes the socket itself, so that bytes go straight to where they are wanted.
 */
#ifndef BATON_NET_CONNECTION_H
#define BATON_NET_CONNECTION_H

#include <stdbool.h>
#include <sys/queue.h>
#include <uv.h>

#include "net/socket.h"

#define NET_DEADLINE_PASSED (-1)

/* Each may close the connection, and only closed() comes after that. */
struct net_handlers {
    void (*connected)(void *owner); /* only after net_dial() */
    void (*ready)(void *owner, int events);
    /* Must close it. `cause` is an errno value or NET_DEADLINE_PASSED. */
    void (*broken)(void *owner, int cause);
    void (*closed)(void *owner); /* optional. It comes from the loop, never from net_close() */
};

/*
 * Bounds a set of connections. A stranger has yet to show that it may be here. It has little time
 * for that, and the oldest makes way for a newcomer, so that strangers keep nobody out.
 */
struct net_quota {
    size_t max_count;
    size_t max_strangers;
    uint64_t stranger_ms;

    size_t count; /* of places */
    size_t stranger_count;
    size_t stranger_places;
    TAILQ_HEAD(, net_connection) strangers; /* oldest first */
};

struct net_connection {
    struct net_socket socket;
    int events; /* those being watched */
    struct net_quota *quota;
    bool stranger;

    /* The rest is private. */
    const struct net_handlers *handlers;
    void *owner;
    uv_poll_t poll;
    uv_timer_t timer;
    uv_idle_t backlog; /* reports, once in each round of the loop, input that TLS holds */
    size_t places;     /* in its quota */
    int open_handles;
    int failure; /* an errno value, on its way to the owner through the timer */
    TAILQ_ENTRY(net_connection) strangers;
};

/* Takes over an accepted socket, and watches nothing yet. On failure: NULL, and it is closed. */
struct net_connection *net_adopt(uv_loop_t *loop, struct net_socket socket,
                                 const struct net_handlers *handlers, void *owner);

/* As socket_dial(). NULL, with errno, if it fails at once. */
struct net_connection *net_dial(uv_loop_t *loop, const struct sockaddr_storage *from,
                                const struct sockaddr_storage *to,
                                const struct net_handlers *handlers, void *owner);

/* What is watched, the deadline and the quota stay as they are. */
void net_hand_over(struct net_connection *connection, const struct net_handlers *handlers,
                   void *owner);

/*
 * Any of UV_READABLE, UV_WRITABLE and UV_DISCONNECT. It costs nothing to repeat them, which an
 * owner must do after a read from outside ready().
 */
void net_watch(struct net_connection *connection, int events);

/* It breaks after that long, unless this is called again. Zero means never. */
void net_set_deadline(struct net_connection *connection, uint64_t delay_ms);

/*
 * Ends its output, and gives the other end a short time to close. The owner throws input away
 * meanwhile: closing on any would reset the connection, and might take the last reply with it.
 */
void net_linger(struct net_connection *connection);

/* Has it break from the loop, for an owner that cannot close it just now. */
void net_break_soon(struct net_connection *connection, int cause);

/* It leaves its quota at once, and its memory lasts until closed(). */
void net_close(struct net_connection *connection);

void net_quota_init(struct net_quota *quota, size_t max_count, size_t max_strangers,
                    uint64_t stranger_ms);

/* Breaks the oldest stranger if need be, before it returns. False if there is still no room. */
bool net_quota_make_room(struct net_quota *quota);

/* Moves it from any other quota. */
void net_quota_add(struct net_quota *quota, struct net_connection *connection, bool stranger);

/* For one that costs more descriptors than its own. Strangers make way. False if there is no room.
 */
bool net_quota_widen(struct net_connection *connection, size_t places);

/* In its quota, counting its own. Strangers make way, so their places count as free. */
size_t net_free_places(const struct net_connection *connection);

/* If it is a stranger, it no longer is, and has no deadline. */
void net_trust(struct net_connection *connection);

#endif
