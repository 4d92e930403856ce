/*
 * The shm fabric, for members on one host. A write is a copy into the peer's ring, so it has
 * succeeded or failed by the time write() returns; only the report waits for next().
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/invariant.h"
#include "common/base/snapshot.h"
#include "fabric/open.h"
#include "fabric/shm/link.h"

/* Events that wait for next(), as bits 1 << kind. They are given lowest first. */
#define DUE(kind) (1U << (kind))

struct peer {
    unsigned due;
    bool crash_reported;
    uint64_t asked; /* the id of the ask() whose answer may be accepted, or zero */
    uint64_t key;   /* of the grant that we hold on this peer, or zero */
    uint64_t written_token;
    const char *write_failure;
    struct link link;
};

struct shm {
    struct fabric fabric;
    uint32_t peers_up;  /* a bit for each peer whose link is up */
    uint32_t peers_due; /* a bit for each peer that may have events due */
    int last_heard;     /* peers take turns, so that a talkative one starves nobody */
    int holder;         /* of the grant on our ring */
    bool resting;
    struct peer peers[MAX_MEMBERS];
    struct shm_local local;
    alignas(16) uint8_t data[MAX_MESSAGE_BYTES]; /* of the latest event */
};

/* What a ticket holds. A request has no key. */
struct terms {
    uint64_t ask_id;
    uint64_t key;
    uint8_t reserved[48];
};

static_assert(sizeof(struct terms) == sizeof(struct ticket), "the terms fill a ticket");

static struct shm *shm_of(struct fabric *fabric)
{
    return (struct shm *)fabric;
}

static struct peer *peer_of(struct shm *shm, int index)
{
    assert(index >= 0 && index < MAX_MEMBERS && index != shm->local.options.self);
    return &shm->peers[index];
}

static int lowest(uint32_t bits)
{
    return __builtin_ctz(bits);
}

static void make_due(struct shm *shm, int index, enum fabric_event_kind kind)
{
    shm->peers[index].due |= DUE(kind);
    shm->peers_due |= 1U << index;
    if (shm->resting)
        bell_ring(shm->local.bell);
}

/* The link's `error` says why. */
static void break_link(struct shm *shm, int index)
{
    struct peer *peer = &shm->peers[index];
    peer->link.state = LINK_BROKEN;
    shm->peers_up &= ~(1U << index);
    peer->due = 0;
    peer->asked = 0;
    peer->key = 0;
    make_due(shm, index, FABRIC_LINK_DOWN);
}

/* Whether the link is up, with the peer's present ring file mapped. */
static bool follow_ring(struct shm *shm, int index)
{
    struct link *link = &peer_of(shm, index)->link;
    if (link->state == LINK_UP && shm_link_follow_move(link) < 0)
        break_link(shm, index);
    return link->state == LINK_UP;
}

static void shm_revoke(struct fabric *fabric)
{
    struct shm *shm = shm_of(fabric);
    if (shm->holder == NO_MEMBER)
        return;
    struct error error;
    int moved =
        guard_revoke(shm->local.options.region, shm->peers[shm->holder].link.beacon, &error);
    if (moved < 0) {
        (void)fprintf(stderr, "stopping, unable to revoke member %d: %s\n", shm->holder,
                      error.text);
        _exit(EXIT_FAILURE);
    }
    shm->holder = NO_MEMBER;
    for (int index = 0; moved && index < MAX_MEMBERS; index++)
        shm_link_announce_move(&shm->peers[index].link);
}

static void shm_abandon(struct fabric *fabric, int index)
{
    struct peer *peer = peer_of(shm_of(fabric), index);
    peer->asked = 0;
    peer->key = 0;
    peer->due &= ~(DUE(FABRIC_WRITTEN) | DUE(FABRIC_WRITE_FAILED));
}

static void shm_connect(struct fabric *fabric, int index)
{
    struct shm *shm = shm_of(fabric);
    struct link *link = &peer_of(shm, index)->link;
    if (link->state == LINK_IDLE && shm_link_connect(link) < 0)
        break_link(shm, index);
}

static void shm_setup(struct fabric *fabric, int index, const void *bytes, size_t length)
{
    struct shm *shm = shm_of(fabric);
    struct link *link = &peer_of(shm, index)->link;
    if (link->state == LINK_BROKEN)
        return;
    if (shm_link_setup(link, bytes, length) < 0) {
        break_link(shm, index);
    } else if (link->state == LINK_UP) {
        shm->peers_up |= 1U << index;
        make_due(shm, index, FABRIC_LINK_UP);
    }
}

static void shm_disconnect(struct fabric *fabric, int index)
{
    struct shm *shm = shm_of(fabric);
    struct peer *peer = peer_of(shm, index);
    if (shm->holder == index)
        shm_revoke(fabric);
    shm_abandon(fabric, index);
    shm_link_close(&peer->link);
    peer->due = 0;
    peer->crash_reported = false;
    shm->peers_up &= ~(1U << index);
}

static void shm_publish(struct fabric *fabric, const void *beat)
{
    memcpy(shm_of(fabric)->local.beacon->beat, beat, FABRIC_BEAT_BYTES);
}

static void shm_read_beat(struct fabric *fabric, int index)
{
    /* Following a move now frees the old file, and spares the next failover the mapping. */
    if (follow_ring(shm_of(fabric), index))
        make_due(shm_of(fabric), index, FABRIC_BEAT);
}

static bool shm_send(struct fabric *fabric, int index, const void *bytes, size_t length)
{
    assert(length >= 1 && length <= MAX_MESSAGE_BYTES);
    struct link *link = &peer_of(shm_of(fabric), index)->link;
    return link->state == LINK_UP && inbox_send(&link->outbox, link->bell, bytes, length);
}

static bool shm_ask(struct fabric *fabric, int index, struct ticket *request)
{
    struct shm *shm = shm_of(fabric);
    struct peer *peer = peer_of(shm, index);
    shm_abandon(fabric, index);
    if (peer->link.state != LINK_UP)
        return false;
    peer->asked = shm_local_fresh_id(&shm->local);
    memcpy(request, &(struct terms){.ask_id = peer->asked}, sizeof *request);
    return true;
}

static bool shm_grant(struct fabric *fabric, int index, const struct ticket *request,
                      struct ticket *answer)
{
    struct shm *shm = shm_of(fabric);
    shm_revoke(fabric);
    if (peer_of(shm, index)->link.state != LINK_UP)
        return false;
    struct terms asked;
    memcpy(&asked, request, sizeof asked);
    struct terms terms = {.ask_id = asked.ask_id, .key = shm_local_fresh_id(&shm->local)};
    guard_grant(shm->local.options.region, terms.key);
    shm->holder = index;
    memcpy(answer, &terms, sizeof terms);
    return true;
}

static bool shm_accept(struct fabric *fabric, int index, const struct ticket *answer)
{
    struct shm *shm = shm_of(fabric);
    struct peer *peer = peer_of(shm, index);
    struct terms terms;
    memcpy(&terms, answer, sizeof terms);
    if (peer->asked == 0 || terms.ask_id != peer->asked || terms.key == 0 ||
        terms.key % GUARD_KEY_STEP != 0 || !follow_ring(shm, index))
        return false;
    peer->asked = 0;
    peer->key = terms.key;
    return true;
}

static bool shm_write(struct fabric *fabric, int index, const struct piece *pieces, size_t count,
                      uint64_t token)
{
    assert(count >= 1 && count <= MAX_WRITE_PIECES);
    struct shm *shm = shm_of(fabric);
    struct peer *peer = peer_of(shm, index);
    if (peer->key == 0)
        return false;

    const char *failure = target_write(&peer->link.target, peer->key, pieces, count);
    if (failure) {
        peer->key = 0;
        peer->write_failure = failure;
        make_due(shm, index, FABRIC_WRITE_FAILED);
    } else if (token != 0) {
        peer->written_token = token;
        make_due(shm, index, FABRIC_WRITTEN);
    }
    return true;
}

/* A crash waits behind the peer's messages, since its last words may explain its going. */
static struct fabric_event read_beacon(struct shm *shm, int index)
{
    struct peer *peer = &shm->peers[index];
    if (beacon_crashed(peer->link.beacon) && !inbox_has_mail(&peer->link.inbox)) {
        peer->crash_reported = true;
        return (struct fabric_event){.kind = FABRIC_CRASHED, .peer = index};
    }
    memcpy(shm->data, peer->link.beacon->beat, FABRIC_BEAT_BYTES);
    snapshot_pin(shm->data);
    return (struct fabric_event){
        .kind = FABRIC_BEAT, .peer = index, .data = shm->data, .length = FABRIC_BEAT_BYTES};
}

/* The first peer with an event due, or NO_MEMBER. */
static int first_due(struct shm *shm)
{
    while (shm->peers_due != 0) {
        int index = lowest(shm->peers_due);
        if (shm->peers[index].due != 0)
            return index;
        shm->peers_due &= ~(1U << index);
    }
    return NO_MEMBER;
}

static_assert(FABRIC_LINK_UP < FABRIC_BEAT && FABRIC_WRITTEN < FABRIC_WRITE_FAILED,
              "events that are due together are given in the order of their kinds");

static void take_due(struct shm *shm, int index, struct fabric_event *event)
{
    struct peer *peer = &shm->peers[index];
    enum fabric_event_kind kind = (enum fabric_event_kind)lowest(peer->due);
    peer->due &= ~DUE(kind);
    *event = (struct fabric_event){.kind = kind, .peer = index};
    if (kind == FABRIC_WRITTEN)
        event->token = peer->written_token;
    else if (kind == FABRIC_BEAT)
        *event = read_beacon(shm, index);
    else if (kind == FABRIC_WRITE_FAILED)
        event->why = peer->write_failure;
    else if (kind == FABRIC_LINK_DOWN)
        event->why = peer->link.error.text;
}

static bool has_news(const struct peer *peer)
{
    return inbox_has_mail(&peer->link.inbox) ||
           (beacon_crashed(peer->link.beacon) && !peer->crash_reported);
}

/* The peer with a message or a crash to report whose turn is next, or NO_MEMBER. */
static int first_with_news(const struct shm *shm)
{
    int found = NO_MEMBER;
    for (uint32_t left = shm->peers_up; left != 0; left &= left - 1) {
        int index = lowest(left);
        if (!has_news(&shm->peers[index]))
            continue;
        if (index > shm->last_heard)
            return index;
        if (found == NO_MEMBER)
            found = index;
    }
    return found;
}

static void take_news(struct shm *shm, int index, struct fabric_event *event)
{
    struct link *link = &shm->peers[index].link;
    shm->last_heard = index;
    if (!inbox_has_mail(&link->inbox)) {
        *event = read_beacon(shm, index);
        return;
    }
    size_t length = inbox_receive(&link->inbox, shm->data);
    if (length > 0) {
        *event = (struct fabric_event){
            .kind = FABRIC_MESSAGE, .peer = index, .data = shm->data, .length = length};
        return;
    }
    error_set(&link->error, "the peer garbled its message queue");
    break_link(shm, index);
    take_due(shm, index, event);
}

static bool shm_next(struct fabric *fabric, struct fabric_event *event)
{
    struct shm *shm = shm_of(fabric);
    int index = first_due(shm);
    if (index != NO_MEMBER) {
        take_due(shm, index, event);
        return true;
    }
    index = first_with_news(shm);
    if (index == NO_MEMBER)
        return false;
    take_news(shm, index, event);
    return true;
}

static bool shm_rest(struct fabric *fabric)
{
    struct shm *shm = shm_of(fabric);
    shm->resting = true;
    for (uint32_t left = shm->peers_up; left != 0; left &= left - 1)
        inbox_rest(&shm->peers[lowest(left)].link.inbox);
    return first_due(shm) == NO_MEMBER && first_with_news(shm) == NO_MEMBER;
}

static void shm_wake(struct fabric *fabric)
{
    struct shm *shm = shm_of(fabric);
    shm->resting = false;
    for (uint32_t left = shm->peers_up; left != 0; left &= left - 1)
        inbox_wake(&shm->peers[lowest(left)].link.inbox);
    bell_clear(shm->local.bell);
}

static void shm_close(struct fabric *fabric)
{
    struct shm *shm = shm_of(fabric);
    shm_revoke(fabric);
    for (int index = 0; index < MAX_MEMBERS; index++)
        shm_link_close(&shm->peers[index].link);
    shm_local_close(&shm->local);
    free(shm);
}

static const struct fabric_ops shm_ops = {
    .connect = shm_connect,
    .setup = shm_setup,
    .disconnect = shm_disconnect,
    .publish = shm_publish,
    .read_beat = shm_read_beat,
    .send = shm_send,
    .ask = shm_ask,
    .grant = shm_grant,
    .accept = shm_accept,
    .revoke = shm_revoke,
    .abandon = shm_abandon,
    .write = shm_write,
    .next = shm_next,
    .rest = shm_rest,
    .wake = shm_wake,
    .close = shm_close,
};

struct fabric *shm_fabric_open(const struct fabric_options *options, struct error *error)
{
    struct shm *shm = calloc(1, sizeof *shm);
    if (!shm) {
        error_system(error, "cannot open the shm fabric");
        return NULL;
    }
    if (shm_local_open(&shm->local, options, error) < 0) {
        free(shm);
        return NULL;
    }
    shm->fabric = (struct fabric){.ops = &shm_ops,
                                  .name = "shm",
                                  .details = "shared memory on this host",
                                  .fd = shm->local.bell};
    shm->holder = NO_MEMBER;
    for (int index = 0; index < MAX_MEMBERS; index++)
        shm_link_init(&shm->peers[index].link, index, &shm->local);
    return &shm->fabric;
}
