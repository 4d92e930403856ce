/*
 * One member: election, consensus, fabric, storage and client sessions wired together.
 *
 * Nothing in this folder makes a system call or reads a clock. The daemon drives a node from its
 * protocol thread, and the simulator drives the same code.
 */
#ifndef BATON_DAEMON_NODE_NODE_H
#define BATON_DAEMON_NODE_NODE_H

#include "common/error.h"
#include "common/session.h"
#include "fabric/fabric.h"
#include "storage/store.h"

#define NODE_MAX_SESSIONS 1024
#define NODE_FEED_BUFFERS 2

/* A node never has more disk jobs outstanding than this. */
#define NODE_MAX_JOBS 16

/* How long a member bears with a hung disk, or with work that does not get done. */
#define TIMEOUTS_OF_PATIENCE 40

struct node;
struct node_session;
struct disk_job;

struct node_settings {
    int self;
    struct roster roster; /* the hosts file's, as a provisional list: a log's overrides it */
    bool durable;         /* durability = disk */
    uint64_t heartbeat_ns;
    uint64_t timeout_ns;
    uint64_t retain_bytes; /* zero keeps everything */
    uint64_t max_entry_bytes;
    uint32_t max_producers; /* that are remembered; a power of two, or zero for the default */
};

struct node_memory {
    void *keep; /* beside the ring, and surviving with it */
    uint8_t *granted;
    uint64_t ring_bytes;
    uint8_t *feed; /* node_feed_bytes(), known to the fabric */
};

/* What a node needs from whoever runs it. None of these changes the node. */
struct node_host {
    void *context;
    /* Has disk_job_run() called on each job in order, elsewhere, and then node_job_done(). */
    void (*submit)(void *context, struct disk_job *job);
    /* The fabric's link broke: close the TCP session, call node_link_lost(), and meet again. */
    void (*drop_link)(void *context, int peer);
    void (*ring_doorbell)(void *context, void *client);
    /* The client broke the rules. The node has ended the session: do not detach it. */
    void (*drop_client)(void *context, void *client, const char *why);
    /* A client asks for a trim, a change of members or a recovery. May be NULL, as may the next. */
    void (*note_request)(void *context, void *client, const struct request *request,
                         struct slice payload);
    /* This leader has proposed a trim, as asked through member `via`, or NO_MEMBER for `retain`. */
    void (*note_trim)(void *context, int via, uint64_t oldest_index);
    void (*log)(void *context, const char *line);
    uint64_t (*random)(void *context);
    /* Plans an injection for when the answer is out. False if faults are not allowed. May be NULL.
     */
    bool (*plan_fault)(void *context, uint32_t kind, uint64_t duration_ns);
    /* It is time for node_snapshot(): a heartbeat has passed, or there is news. May be NULL. */
    void (*show)(void *context, const struct node *node);
};

/* What peers compare when they meet. A cluster id of zero is not yet bound, and matches any. */
struct node_identity {
    uint64_t cluster_id;
    uint64_t generation;
};

/*
 * A mistyped address can lead to a member of another cluster that is not yet bound. Its word alone
 * must not remove a member, or make one set its log aside.
 */
static inline bool list_may_be_foreign(struct node_identity own, const struct roster *ours,
                                       int self, struct node_identity peer,
                                       const struct roster *theirs)
{
    return own.cluster_id != 0 && peer.cluster_id == 0 && !roster_agrees_on(ours, theirs, self);
}

size_t node_feed_bytes(const struct node_settings *settings);

/* Fails, as node_open() would, if the data folder is that of a member that was removed. */
int node_check_not_removed(const struct store *store, struct error *error);

/* Whether the ring beside `keep` is the one that this data folder last ran with. */
bool node_ring_is_current(const void *keep, const struct store *store);

/*
 * Recovers the member, blocking on the store. A ring that is not current must be all zeros.
 * From then until node_close(), only disk jobs touch the store.
 */
struct node *node_open(const struct node_settings *settings, const struct node_memory *memory,
                       struct fabric *fabric, struct store *store, const struct node_host *host,
                       uint64_t now_ns, struct error *error);

/* Frees the node. No disk job may be running or run later. */
void node_close(struct node *node);

enum node_activity {
    NODE_IDLE,    /* found nothing to do */
    NODE_TENDED,  /* did background work; step again, but there is no call to spin */
    NODE_SERVING, /* served clients: more is likely within microseconds */
};

/* Does all that can be done now, in bounded time. */
enum node_activity node_step(struct node *node, uint64_t now_ns);

/*
 * Sleeping, after an idle step. node_rest() asks the fabric and clients to signal, and gives the
 * time at which to step at the latest: zero if work has already come. node_wake() must follow.
 */
uint64_t node_rest(struct node *node);
void node_wake(struct node *node);

/* Runs on the disk thread. */
void disk_job_run(struct disk_job *job);
void node_job_done(struct node *node, struct disk_job *job);

/* The TCP session with a peer has ended. Disconnects the fabric. Fine if there was none. */
void node_link_lost(struct node *node, int peer);

struct node_identity node_identity(const struct node *node);

/*
 * The committed list of members, or a provisional one. Peers show each other theirs as they meet,
 * and roster_meet() says whether to link. The node drops the link of any whose seat changes, so the
 * caller need only make sure that the seat has not changed between the meeting and connect().
 */
const struct roster *node_roster(const struct node *node);

/* Takes in the list that a peer of the same cluster has shown, after MEETING_BEHIND. */
void node_hear_of(struct node *node, const struct roster *roster);

/*
 * Starts serving a client through a zeroed page and two queues of `queue_bytes` each, requests
 * first. Gives NULL if there are too many sessions. `client` comes back in the host's calls.
 */
struct node_session *node_attach(struct node *node, struct session_page *page, uint8_t *queues,
                                 uint64_t queue_bytes, void *client);
void node_detach(struct node *node, struct node_session *session);

enum node_life {
    NODE_RUNNING,
    NODE_STOPPED, /* all is on disk, and the ring file may be removed */
    NODE_FAILED,  /* see node_failure(). The ring file must stay */
};

/* Begins a clean stop: hand over, revoke, sync. Keep stepping until the node is not running. */
void node_stop(struct node *node);
enum node_life node_life(const struct node *node);
const char *node_failure(const struct node *node);

#endif
