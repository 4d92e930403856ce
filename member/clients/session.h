/*
 * Sessions: queues of requests and replies. A client has one, and so has each peer, for the
 * requests that it forwards. A part looks only at the set of those that have work for it.
 */
#ifndef BATON_MEMBER_CLIENTS_SESSION_H
#define BATON_MEMBER_CLIENTS_SESSION_H

#include "common/wire/backup.h"
#include "consensus/proposal.h"
#include "kv/store.h"
#include "member/disk/reader.h"

#define SESSION_PENDING 256

/* So many of a member's sessions can have a detour at once. Each is a guest at another member. */
#define SESSION_MAX_DETOURS 80
#define SESSION_SHARED_DETOURS 16 /* the last of those are for shared sessions only */
#define SESSION_MAX_GUESTS ((MAX_MEMBERS - 1) * SESSION_MAX_DETOURS)

/* In place of the epoch to whose leader requests were forwarded. */
#define DETOUR_EPOCH 0

enum session_set {
    SESSIONS_ALL,
    SESSIONS_POLLED, /* has sent something lately. Any other rings the doorbell when it does */
    SESSIONS_PENDING,
    SESSIONS_FORWARDING,
    SESSIONS_READING,
    SESSIONS_FOLLOWING, /* has a read that waits for a round */
    SESSIONS_IN_ROUND,  /* and now for its turn in that */
    SESSIONS_LOOKING,   /* has a lookup that can be worked on */
    SESSIONS_BEHIND,    /* or one whose terms this member has yet to meet */
    SESSIONS_WATCHING,  /* or one that waits for the key store to change */
    SESSIONS_BACKING_UP,
    SESSIONS_VERIFYING,
    SESSIONS_UNPUBLISHED, /* has new replies, or is broken */
    SESSION_SETS,
};

/* pending.c's: what this member has taken as leader, and has yet to answer. */
struct pending_run {
    struct proposal proposal;
    uint64_t origin;
    uint64_t deadline_ns; /* once the epoch is over: when to stop waiting for the outcome */
};

/* requests.c's: the round that the request which ends at `end` waits for in its queue. */
struct confirmation {
    uint64_t end;
    struct proposal round;
};

/* reads.c's */
struct read_request {
    bool no_wait;
    bool has_ring;   /* REQUEST_HAS_RING */
    bool takes_held; /* REQUEST_HELD */
    bool is_in_lull; /* the latest stretch of the log had no entry for it */
    bool has_sought;
    bool has_disk;    /* the read under way is for it */
    bool has_turn;    /* in a round */
    bool is_away;     /* on a detour */
    uint64_t tail_at; /* the entry after the last reply, if that reached the commit */
    uint64_t commit;  /* the position at the last reply */
    uint64_t target;  /* and the bytes that it was to have */
    struct read_terms terms;
    bool terms_met;
    struct lineage met_in; /* they stay met for as long as the log has that */
    uint64_t from;
    uint64_t most; /* entries in the reply */
    uint64_t tag;
    uint64_t wants; /* the size of its first entry, if that was more than the client allowed */
    struct damage_wait damage;
    uint64_t retractions;    /* the log's count, for which the next two hold */
    struct log_point cursor; /* committed; where the last reply ended, to spare the next a seek */
    struct log_point split;  /* if that was inside a batch: its position, and its last index */
};

/* lookups.c's */
struct lookup_request {
    uint64_t subject;
    struct lookup_terms terms;
    uint64_t tag;
    struct kv_search *search; /* NULL unless it is for keys */
    bool has_begun;           /* with the store of that generation */
    bool has_waited;
    uint64_t generation;
};

/* backup.c's */
struct backup_request {
    bool waiting;
    bool has_disk;
    struct backup_order order;
    uint64_t snapshot_id; /* as in backup_body */
    struct snapshot_extent {
        uint64_t id;
        struct log_point from;
        uint64_t end;
        bool is_committed;
        uint64_t cuts; /* the log's, when that was so */
    } allowed;         /* kept, since a newer snapshot may replace it in the registry */
    uint64_t tag;
    struct damage_wait damage;
    /* Where the last reply ended, and the log's count of cuts then. A client's word is no proof. */
    bool has_cursor;
    struct log_point cursor;
    uint64_t cuts;
    uint64_t hold_position; /* trims spare the segments from here on */
    uint64_t hold_until_ns;
};

struct member_session {
    struct queue requests;
    struct queue replies;
    struct session_page *page; /* NULL in a peer's session, as is the next */
    struct member_sessions *sessions;
    uint16_t places[SESSION_SETS]; /* in each set, from one; or zero */
    void *client;
    struct rights rights;    /* an admin's for a peer or a guest, whose member has checked */
    uint8_t unchecked_kind;  /* REQUEST_APPEND if those allow it, to spare it the table; or zero */
    bool names_users;        /* its requests say whose they are, and are believed */
    struct channel *channel; /* its detour's, if it has one; or the one that a guest came by */
    bool is_guest;           /* its client is another member's, and unknown to the host */
    bool is_shared;          /* by a port's clients */
    int via;                 /* the member whose clients ask through it */
    uint64_t noted;          /* the end of the last request that the host was told of */
    uint64_t seen;           /* how far the requests had been published when last looked at */
    uint64_t heard_ns;       /* when it last had any */
    uint64_t blocked_ns;     /* since when its next request has waited for the key store, or zero */
    bool refusing;           /* see REQUEST_RESUME */
    const char *broken;      /* how the other end broke the rules */

    /* Requests passed on to a leader. A session has these or pending ones, never both. */
    uint64_t origin;
    uint64_t forwarded;
    uint64_t forwarded_epoch;

    uint64_t pending_head;
    uint64_t pending_tail;
    struct confirmation confirmation;
    struct read_request read;
    struct lookup_request lookup;
    struct backup_request backup;
    struct pending_run pending[SESSION_PENDING];
};

struct member_sessions {
    struct context *context;
    uint64_t origins;
    size_t guests;
    const struct member_session *latest_sender;
    struct {
        size_t count;
        struct member_session *at[MEMBER_MAX_SESSIONS + SESSION_MAX_GUESTS];
    } sets[SESSION_SETS];
};

static inline bool session_is_in(const struct member_session *session, enum session_set set)
{
    return session->places[set] != 0;
}

static inline void session_join(struct member_session *session, enum session_set set)
{
    struct member_sessions *sessions = session->sessions;
    if (sessions == NULL || session_is_in(session, set))
        return;
    sessions->sets[set].at[sessions->sets[set].count++] = session;
    session->places[set] = (uint16_t)sessions->sets[set].count;
}

static inline void session_leave(struct member_session *session, enum session_set set)
{
    if (!session_is_in(session, set))
        return;
    struct member_sessions *sessions = session->sessions;
    struct member_session *last = sessions->sets[set].at[--sessions->sets[set].count];
    sessions->sets[set].at[session->places[set] - 1] = last;
    last->places[set] = session->places[set];
    session->places[set] = 0;
}

/* From the last to the first, so that the one at hand may leave the set. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the first use of `session` declares it */
#define FOR_SESSIONS(session, sessions, set)                                                  \
    for (struct member_session * session, *const *session##_at = (sessions)->sets[set].at +   \
                                                                 (sessions)->sets[set].count; \
         session##_at != (sessions)->sets[set].at && (session = *--session##_at) != NULL;)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool session_has_pending(const struct member_session *session)
{
    return session->pending_head != session->pending_tail;
}

static inline void session_note_forwarded(struct member_session *session, uint64_t epoch)
{
    session->forwarded++;
    session->forwarded_epoch = epoch;
    session_join(session, SESSIONS_FORWARDING);
}

/* For a client's session: whether it is now served through another member. */
static inline bool session_takes_detour(const struct member_session *session)
{
    return session->sessions->context->detour.epoch != 0 &&
           atomic_load_explicit(&session->page->cannot_move, memory_order_relaxed) != 0;
}

static inline void session_set_rights(struct member_session *session, struct rights rights)
{
    session->rights = rights;
    session->unchecked_kind =
        access_allows(rights, &(struct request){.kind = REQUEST_APPEND}) ? REQUEST_APPEND : 0;
}

/* An origin's top byte tells the leader which member was asked, even by way of a relay. */
#define ORIGIN_VIA_SHIFT 56

static inline void session_draw_origin(struct member_session *session)
{
    session->origin = ++session->sessions->origins | (uint64_t)(session->via + 1)
                                                         << ORIGIN_VIA_SHIFT;
}

/* Of the user whose request it is. */
static inline uint16_t session_mark(const struct member_session *session, uint64_t origin)
{
    return session->names_users ? (uint16_t)(origin >> ORIGIN_MARK_SHIFT) : session->rights.mark;
}

/* The member that a request's client has asked. */
static inline int session_asked_via(const struct member_session *session, uint64_t origin)
{
    uint64_t named = origin >> ORIGIN_VIA_SHIFT;
    return session->page == NULL && named != 0 ? (int)named - 1 : session->via;
}

/* NULL if there are too many. */
struct member_session *session_open(struct member_sessions *sessions, struct session_page *page,
                                    uint8_t *queues, uint64_t queue_bytes, void *client);
struct member_session *session_open_guest(struct member_sessions *sessions,
                                          struct session_page *page, uint8_t *queues,
                                          uint64_t queue_bytes, int via);
void session_close(struct member_session *session);
void session_end_lookup(struct member_session *session);
void session_on_doorbell(struct member_session *session);

/* Has the client ring for its next request, unless it has sent that already. */
void session_stop_polling(struct member_session *session);

/* The client has broken the rules, and the session ends with this step. */
void session_break(struct member_session *session, const char *why);

void session_reply(struct member_session *session, const struct reply *reply, const void *payload);
void session_reply_with(struct member_session *session, const struct reply *reply,
                        struct slice payload);

/* Answers leader requests, and keeps later ones from overtaking any that failed. */
void session_answer(struct member_session *session, const struct reply *reply);

/* For the oldest of those that it has forwarded; or for all of them. */
void session_answer_forwarded(struct member_session *session, struct reply reply);
void session_give_up_forwarded(struct member_session *session, enum reply_status status);

/* Shows clients their new replies, and ends the sessions that are broken. */
void sessions_publish(struct member_sessions *sessions);

/* Tells every client of the leader, and that this member runs. News wakes them. */
void sessions_show(struct member_sessions *sessions, bool is_news);

/* Stops polling those that have been quiet. */
void sessions_tick(struct member_sessions *sessions);

/* Asks clients to ring. False if one has published since it was last looked at. */
bool sessions_rest(struct member_sessions *sessions);
void sessions_wake(struct member_sessions *sessions);

#endif
