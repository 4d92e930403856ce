/*
 * One member: it takes clients' requests, drives the core, keeps the log on disk and serves
 * readers.
 *
 * Nothing in this folder makes a system call or reads a clock. The daemon drives a member from its
 * protocol thread, and the simulator drives the same code. parts.h lists what it is made of.
 */
#ifndef BATON_MEMBER_MEMBER_H
#define BATON_MEMBER_MEMBER_H

#include "common/base/error.h"
#include "common/wire/session.h"
#include "common/wire/users.h"
#include "consensus/identity.h"
#include "consensus/settings.h"
#include "fabric/fabric.h"
#include "storage/store.h"

#define MEMBER_MAX_SESSIONS 1056 /* for clients, and a reserve for the ports and operators */

/* A member never has more disk jobs outstanding than this. */
#define MEMBER_MAX_JOBS 32

struct member;
struct member_session;
struct disk_job;

/* What a member needs from whoever runs it. None of these changes the member. */
struct member_host {
    void *context;
    /* Has disk_job_run() called on each job in order, elsewhere, and then member_job_done(). */
    void (*submit)(void *context, struct disk_job *job);
    /* The fabric's link broke: close the TCP session, call member_link_lost(), and meet again. */
    void (*drop_link)(void *context, int peer);
    void (*ring_doorbell)(void *context, void *client);
    /* The client broke the rules. The member has ended the session: do not detach it. */
    void (*drop_client)(void *context, void *client, const char *why);
    /* A client asks for something that may need auditing. May be NULL, as may the next. */
    void (*note_request)(void *context, void *client, const struct request *request,
                         struct slice payload);
    /* A client has been refused that request for its role. May be NULL. */
    void (*note_denial)(void *context, void *client, const struct request *request);
    /* This leader has proposed a trim, as asked through member `via`, or NO_MEMBER for `retain`. */
    void (*note_trim)(void *context, int via, uint64_t oldest_index);
    /*
     * Whether a member could start at that place: REPLY_OK, REPLY_REFUSED with a change_refusal, or
     * REPLY_RETRY while the host is finding out. May be NULL.
     */
    enum reply_status (*vet_newcomer)(void *context, const struct configuration *configuration,
                                      const struct seat *seat, uint64_t *refusal);
    /* An admin has added that member, or asked to, and it is not alive. May be NULL. */
    void (*invite)(void *context, int member, const struct seat *seat);
    /* Answers a REQUEST_SECRET. May be NULL. */
    enum reply_status (*tend_secret)(void *context, struct secret_body order, uint64_t *value);
    /*
     * The committed users have changed. `users` is NULL while this member does not know them, as
     * at its start, or knows that its own are outdated. The function may be NULL.
     */
    void (*show_users)(void *context, const struct users *users);
    void (*log)(void *context, const char *line);
    uint64_t (*random)(void *context);
    /* The clock of member_step(), read afresh. */
    uint64_t (*now_ns)(void *context);
    uint64_t (*wall_us)(void *context); /* since 1970 */
    /* Plans an injection for when the answer is out. False if none is allowed. May be NULL. */
    bool (*plan_fault)(void *context, uint32_t kind, uint64_t duration_ns);
    /* It is time for member_statistics(): a heartbeat has passed, or there is news. May be NULL. */
    void (*show)(void *context, const struct member *member);
};

size_t member_feed_bytes(const struct member_settings *settings);

/* Fails, as member_open() would, if the data folder is that of a member that was removed. */
int member_check_not_removed(const struct store *store, struct error *error);

/*
 * Gives 1 if the ring beside `keep` is the one that this data folder last ran with, and else 0.
 * If that ring shows that the folder has been put back to an earlier copy, it saves that first.
 */
int member_check_ring(const void *keep, struct store *store, struct error *error);

/*
 * Recovers the member, blocking on the store. A ring that is not current must be all zeros.
 * From then until member_close(), only disk jobs touch the store.
 */
struct member *member_open(const struct member_settings *settings,
                           const struct member_memory *memory, struct fabric *fabric,
                           struct store *store, const struct member_host *host, uint64_t now_ns,
                           struct error *error);

/* Frees the member. No disk job may be running or run later. */
void member_close(struct member *member);

enum member_activity {
    MEMBER_IDLE,    /* found nothing to do */
    MEMBER_TENDED,  /* did background work; step again, but there is no call to spin */
    MEMBER_SERVING, /* served clients: more is likely within microseconds */
};

/* Does all that can be done now, in bounded time. */
enum member_activity member_step(struct member *member, uint64_t now_ns);

/*
 * Sleeping, after an idle step. member_rest() asks the fabric and clients to signal, and gives the
 * time at which to step at the latest: zero if work has already come. member_wake() must follow.
 */
uint64_t member_rest(struct member *member);
void member_wake(struct member *member);

/* Whether its log has records that are yet to commit, for which a client here waits. */
bool member_awaits_commit(const struct member *member);

/* Whether its next work is a disk or a network away, so that spinning would only take a processor.
 */
bool member_expects_lull(const struct member *member);

/* Runs on the disk thread. */
void disk_job_run(struct disk_job *job);
void member_job_done(struct member *member, struct disk_job *job);

/* How much a job writes, if nobody waits for that; or else zero. */
size_t disk_job_leisurely_bytes(const struct disk_job *job);

/* The TCP session with a peer has ended. Disconnects the fabric. Fine if there was none. */
void member_link_lost(struct member *member, int peer);

struct identity member_identity(const struct member *member);

/*
 * The committed list of members, or a provisional one. Peers show theirs in the handshake, and
 * configuration_handshake() says whether to link. The member drops the link of any whose seat
 * changes, so the caller need only make sure that the seat has not changed between the handshake
 * and connect().
 */
const struct configuration *member_configuration(const struct member *member);

/* Takes in the list that a peer has shown, after HANDSHAKE_BEHIND. */
void member_hear_of(struct member *member, struct identity peer,
                    const struct configuration *configuration);

/* A meeting with that peer has ended in a refusal. The status says why, for as long as they do. */
void member_hear_refusal(struct member *member, int peer, bool is_fork, const char *why);

/*
 * Starts serving a client through a zeroed page and two queues of `queue_bytes` each, requests
 * first. Gives NULL if there are too many sessions. `client` comes back in the host's calls.
 */
struct member_session *member_attach(struct member *member, struct session_page *page,
                                     uint8_t *queues, uint64_t queue_bytes, struct rights rights,
                                     void *client);
void member_detach(struct member_session *session);

/*
 * It serves all of a port's clients, so it gets a detour however many others have one. The port
 * checks their roles, and names the user in each request.
 */
void member_mark_shared(struct member_session *session);

/* Every ring of a client's doorbell must come here: a session that was quiet is not polled. */
void member_doorbell(struct member_session *session);
bool member_polls(const struct member_session *session);

/* The process to which a lease was bound has died. The lease ends as soon as a leader hears. */
void member_end_lease(struct member *member, int64_t lease);

/* For settings with `awaits_secret`: the members have agreed on one, so a cluster may begin. */
void member_secret_agreed(struct member *member);

enum member_life {
    MEMBER_RUNNING,
    MEMBER_STOPPED, /* all is on disk, and the ring file may be removed */
    MEMBER_FAILED,  /* see member_failure(). The ring file must stay */
};

/* Begins a clean stop: hand over, revoke, sync. Keep stepping until the member is not running. */
void member_stop(struct member *member);
enum member_life member_life(const struct member *member);
const char *member_failure(const struct member *member);

#endif
