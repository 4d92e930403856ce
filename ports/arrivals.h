/*
 * Says, of what is read from a socket, what had committed before it arrived. A member that was
 * frozen reads commands that their client has long since sent through another one, so what it knows
 * by then proves nothing. What counts is what it knew before it last found that socket empty.
 *
 * That costs no system call: a socket that is watched, and that a round of the loop does not
 * report, was empty in that round. But while TLS holds bytes that it has taken from the kernel,
 * even part of a record, the socket does not count as empty.
 */
#ifndef BATON_PORTS_ARRIVALS_H
#define BATON_PORTS_ARRIVALS_H

#include "common/wire/session.h"
#include "net/listener.h"
#include "ports/statistics_buffer.h"

/* One socket's part. */
struct backlog_mark {
    struct known_commit empty_at;
    uint64_t unsure_round; /* the latest in which it was reported, or not watched */
    bool is_held;
};

struct arrivals {
    struct statistics_buffer *statistics;
    const struct listener *listener;
    uv_prepare_t prepare;
    uv_idle_t awake; /* keeps one poll from sleeping */
    uint64_t round;
    struct known_commit known;
    struct known_commit before_round; /* as it was before this round's poll, and the one before */
    struct known_commit before_last_round;
    struct backlog_mark listener_mark; /* which each connection starts from */
    bool hurried;
};

/* `arrivals` must be all zeros, and the listener started. */
void arrivals_start(struct arrivals *arrivals, const struct listener *listener,
                    struct statistics_buffer *statistics);
void arrivals_stop(struct arrivals *arrivals);

/* The leader has named a committed index. */
void arrivals_learn(struct arrivals *arrivals, struct known_commit commit);

/* Has idle sockets dated with all that is known now, before the loop sleeps. */
static inline void arrivals_hurry(struct arrivals *arrivals)
{
    arrivals->hurried = true;
}

/* The loop has reported the socket. Gives what had committed before its oldest byte arrived. */
struct known_commit arrivals_date(const struct arrivals *arrivals, struct backlog_mark *mark);

/* After each read, peek or handshake. */
static inline void arrivals_note_held(struct backlog_mark *mark, const struct net_socket *socket)
{
    mark->is_held = socket_holds_bytes(socket);
}

/* A read in this round has emptied the kernel's socket. */
static inline void arrivals_drained(const struct arrivals *arrivals, struct backlog_mark *mark)
{
    if (!mark->is_held)
        mark->empty_at = arrivals->before_round;
}

/* The socket is watched from the next round on. */
static inline void arrivals_watch(const struct arrivals *arrivals, struct backlog_mark *mark)
{
    mark->unsure_round = arrivals->round;
}

#endif
