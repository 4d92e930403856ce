#include "member/clients/forward.h"

#include <stdlib.h>

#include "common/base/invariant.h"

#define REPLY_QUEUE_BYTES (SESSION_PENDING * sizeof(struct reply))

/* Followed by the next bytes of requests, or by whole replies. */
struct tunnel_message {
    struct message_head head;
    uint64_t consumed; /* with replies: how much of the request stream the leader has taken */
};

#define TUNNEL_PAYLOAD_BYTES (MAX_MESSAGE_BYTES - sizeof(struct tunnel_message))

/* A queue with both its ends on this thread. */
struct lane {
    struct queue_counters counters;
    struct queue in;
    struct queue out;
};

struct tunnel {
    struct lane outbound; /* our clients' requests, on their way to the peer */
    struct lane inbound;  /* its clients' requests; the session holds the out end */
    struct lane replies;  /* the answers to those; the session holds the in end */
    struct member_session session;
    uint64_t peer_consumed;
    uint64_t told_consumed;
    uint64_t turned_back[MAX_MEMBERS]; /* an origin, by the member that was asked */
    uint8_t bytes[];
};

static uint8_t *lane_init(struct lane *lane, uint8_t *bytes, uint64_t size)
{
    lane->in = lane->out = queue_end(&lane->counters, bytes, size);
    return bytes + size;
}

bool forward_open(struct forwarder *forwarder, int peer)
{
    /* The largest command fits beside the credit not yet returned. Both ends must agree on it. */
    uint64_t size =
        2 * (sizeof(struct request) + align8(forwarder->context->settings.max_entry_bytes));
    void *memory = NULL;
    if (posix_memalign(&memory, alignof(struct tunnel),
                       sizeof(struct tunnel) + 2 * size + REPLY_QUEUE_BYTES) != 0)
        return false;
    /* The queues' bytes are left untouched: a tunnel that is never used costs no memory. */
    struct tunnel *tunnel = memset(memory, 0, sizeof *tunnel);
    uint8_t *bytes = lane_init(&tunnel->outbound, tunnel->bytes, size);
    bytes = lane_init(&tunnel->inbound, bytes, size);
    lane_init(&tunnel->replies, bytes, REPLY_QUEUE_BYTES);
    tunnel->session.requests = tunnel->inbound.out;
    tunnel->session.replies = tunnel->replies.in;
    tunnel->session.via = peer;
    session_set_rights(&tunnel->session, ADMIN_RIGHTS);
    tunnel->session.names_users = true;
    forwarder->tunnels[peer] = tunnel;
    return true;
}

void forward_give_up(struct forwarder *forwarder, int peer)
{
    FOR_SESSIONS (session, forwarder->sessions, SESSIONS_FORWARDING) {
        if (epoch_owner(session->forwarded_epoch) != peer)
            continue;
        session_give_up_forwarded(session, REPLY_UNKNOWN);
        session_draw_origin(session); /* so that late answers find nobody */
    }
    detours_give_up(forwarder->detours, peer);
}

void forward_close(struct forwarder *forwarder, int peer)
{
    forward_give_up(forwarder, peer);
    detours_close(forwarder->detours, peer);
    free(forwarder->tunnels[peer]);
    forwarder->tunnels[peer] = NULL;
    forwarder->congested = without_member(forwarder->congested, peer);
    forwarder->busy = without_member(forwarder->busy, peer);
}

bool forward_request(struct forwarder *forwarder, struct member_session *session, uint64_t epoch,
                     struct request request, struct slice payload)
{
    int peer = epoch_owner(epoch);
    assert(peer != NO_MEMBER);
    struct tunnel *tunnel = forwarder->tunnels[peer];
    /* A session takes a new way only when nothing is left on the old one, to keep its order. */
    if (tunnel == NULL || session_has_pending(session) ||
        (session->forwarded > 0 && session->forwarded_epoch != epoch) ||
        !queue_has_room(&tunnel->outbound.in, sizeof request + align8(request.length)))
        return false;
    request.flags &= (uint16_t)~REQUEST_RESUME;
    request.epoch = epoch;
    request.origin = session->origin | origin_with_mark(session_mark(session, request.origin));
    queue_put(&tunnel->outbound.in, &request, sizeof request);
    queue_put_slice(&tunnel->outbound.in, payload);
    queue_publish(&tunnel->outbound.in);
    session_note_forwarded(session, epoch);
    forwarder->busy |= member_bit(peer);
    return true;
}

void forward_receive_requests(struct forwarder *forwarder, int peer, const void *bytes,
                              size_t length)
{
    struct tunnel *tunnel = forwarder->tunnels[peer];
    if (tunnel == NULL || length < sizeof(struct tunnel_message))
        return;
    length -= sizeof(struct tunnel_message);
    forwarder->busy |= member_bit(peer);
    if (length % 8 != 0 || !queue_has_room(&tunnel->inbound.in, length)) {
        tunnel->session.broken = "it forwards more than it may";
        return;
    }
    queue_put(&tunnel->inbound.in, (const uint8_t *)bytes + sizeof(struct tunnel_message), length);
    queue_publish(&tunnel->inbound.in);
}

static uint64_t *turned_back(struct tunnel *tunnel, const struct request *request)
{
    int asked = session_asked_via(&tunnel->session, request->origin);
    return &tunnel->turned_back[(unsigned)asked % MAX_MEMBERS];
}

void forward_turn_back(struct forwarder *forwarder, int peer, const struct request *request)
{
    if ((request->flags & REQUEST_OPAQUE_ID) != 0)
        *turned_back(forwarder->tunnels[peer], request) = origin_without_mark(request->origin);
}

bool forward_was_turned_back(const struct forwarder *forwarder, int peer,
                             const struct request *request)
{
    return (request->flags & REQUEST_OPAQUE_ID) != 0 &&
           *turned_back(forwarder->tunnels[peer], request) == origin_without_mark(request->origin);
}

static void pass_reply(struct forwarder *forwarder, int peer, struct reply reply)
{
    FOR_SESSIONS (session, forwarder->sessions, SESSIONS_FORWARDING) {
        if (session->origin != origin_without_mark(reply.tag) || reply.count > session->forwarded ||
            epoch_owner(session->forwarded_epoch) != peer)
            continue;
        session_answer_forwarded(session, reply);
        return;
    }
}

void forward_receive_replies(struct forwarder *forwarder, int peer, const void *bytes,
                             size_t length)
{
    struct tunnel *tunnel = forwarder->tunnels[peer];
    struct tunnel_message message;
    if (tunnel == NULL || !message_take(&message, sizeof message, bytes, length))
        return;
    tunnel->peer_consumed = min_u64(message.consumed, tunnel->outbound.out.position);
    struct reply reply;
    for (size_t at = sizeof message; length - at >= sizeof reply; at += sizeof reply) {
        memcpy(&reply, (const uint8_t *)bytes + at, sizeof reply);
        pass_reply(forwarder, peer, reply);
    }
}

/* Sends the next `length` bytes of a lane. */
static bool send_part(struct forwarder *forwarder, int peer, uint32_t kind, struct queue *out,
                      size_t length)
{
    struct tunnel *tunnel = forwarder->tunnels[peer];
    struct {
        struct tunnel_message message;
        uint8_t bytes[TUNNEL_PAYLOAD_BYTES];
    } part;
    part.message = (struct tunnel_message){{.kind = kind}, tunnel->session.requests.position};
    ring_read(&out->ring, out->position, part.bytes, length);
    if (!context_send(forwarder->context, peer, &part, sizeof part.message + length))
        return false;
    out->position += length;
    queue_release(out);
    return true;
}

static bool pump_requests(struct forwarder *forwarder, int peer, struct tunnel *tunnel)
{
    struct queue *out = &tunnel->outbound.out;
    for (bool sent = false;; sent = true) {
        uint64_t credit = tunnel->peer_consumed + out->ring.size - out->position;
        uint64_t length = min_u64(min_u64(queue_waiting(out), credit), TUNNEL_PAYLOAD_BYTES);
        if (length == 0)
            return sent;
        if (!send_part(forwarder, peer, MESSAGE_FORWARDED_REQUESTS, out, length)) {
            forwarder->congested |= member_bit(peer);
            return sent;
        }
    }
}

static bool pump_replies(struct forwarder *forwarder, int peer, struct tunnel *tunnel)
{
    struct queue *out = &tunnel->replies.out;
    const struct queue *requests = &tunnel->session.requests;
    pending_settle(forwarder->handover, &tunnel->session);
    queue_publish(&tunnel->session.replies);
    for (bool sent = false;; sent = true) {
        uint64_t most = TUNNEL_PAYLOAD_BYTES - TUNNEL_PAYLOAD_BYTES % sizeof(struct reply);
        uint64_t length = min_u64(queue_waiting(out), most);
        if (length == 0 && requests->position - tunnel->told_consumed < requests->ring.size / 8)
            return sent;
        if (!send_part(forwarder, peer, MESSAGE_FORWARDED_REPLIES, out, length)) {
            forwarder->congested |= member_bit(peer);
            return sent;
        }
        tunnel->told_consumed = requests->position;
    }
}

static bool is_idle(const struct tunnel *tunnel)
{
    return queue_waiting(&tunnel->outbound.out) == 0 && queue_waiting(&tunnel->replies.out) == 0 &&
           queue_waiting(&tunnel->session.requests) == 0 && !session_has_pending(&tunnel->session);
}

struct member_session *forward_session(const struct forwarder *forwarder, int peer)
{
    return &forwarder->tunnels[peer]->session;
}

bool forward_pump(struct forwarder *forwarder, int peer)
{
    struct tunnel *tunnel = forwarder->tunnels[peer];
    forwarder->congested = without_member(forwarder->congested, peer);
    bool sent = pump_requests(forwarder, peer, tunnel);
    sent |= pump_replies(forwarder, peer, tunnel);
    if (is_idle(tunnel))
        forwarder->busy = without_member(forwarder->busy, peer);
    return sent;
}
