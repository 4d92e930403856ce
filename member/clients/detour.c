#include "member/clients/detour.h"

#include <stdlib.h>

#include "common/base/mutation.h"
#include "consensus/lineage.h"
#include "member/clients/channel.h"

/* How many timeouts a way that has been left gets, to answer what it still has. */
#define TIMEOUTS_TO_DRAIN 4

static size_t *count_of(struct detours *detours, int peer, bool is_guest)
{
    return is_guest ? &detours->guest_counts[peer] : &detours->own_count;
}

/* A guest ends here before it stops counting at its own member, so only that one is ever full. */
static struct channel *add_channel(struct detours *detours, int peer, uint64_t id, bool is_guest)
{
    size_t *count = count_of(detours, peer, is_guest);
    struct channel *channel =
        *count < SESSION_MAX_DETOURS ? channel_new(detours->context, peer, id, is_guest) : NULL;
    if (channel == NULL)
        return NULL;
    ++*count;
    channel->next = detours->channels;
    return detours->channels = channel;
}

static void remove_channel(struct detours *detours, struct channel **place)
{
    struct channel *channel = *place;
    --*count_of(detours, channel->peer, channel->is_guest);
    *place = channel->next;
    free(channel);
}

static uint64_t answers_owed(const struct member_session *session)
{
    return session->forwarded_epoch == DETOUR_EPOCH ? session->forwarded : 0;
}

static void take_read_back(struct detours *detours, struct member_session *session)
{
    if (!session->read.is_away)
        return;
    session->read.is_away = false;
    session_join(session, SESSIONS_READING);
    context_ready(detours->context, WORK_READS);
}

static void end_channel(struct detours *detours, struct channel *channel)
{
    struct member_session *session = channel->session;
    if (session == NULL)
        return;
    if (channel->is_guest) {
        session_close(session);
        return;
    }
    if (answers_owed(session) > 0)
        session_give_up_forwarded(
            session, MUTATED("broken-detour-leaves-no-doubt") ? REPLY_RETRY : REPLY_UNKNOWN);
    take_read_back(detours, session);
    session->channel = NULL;
    channel->session = NULL;
}

/* The channel that can take a request of that length now, or NULL. */
static struct channel *find_room(struct detours *detours, struct member_session *session,
                                 size_t length)
{
    int via = detours->context->detour.via;
    struct channel *channel = session->channel;
    if (channel != NULL && channel->peer != via) {
        if (answers_owed(session) > 0)
            return NULL;
        end_channel(detours, channel);
    }
    if (session->channel == NULL) {
        if (!session->is_shared &&
            detours->own_count >= SESSION_MAX_DETOURS - SESSION_SHARED_DETOURS)
            return NULL;
        channel = add_channel(detours, via, ++detours->sessions->origins, false);
        if (channel == NULL)
            return NULL;
        channel->session = session;
        session->channel = channel;
    }
    return queue_has_room(&channel->requests, sizeof(struct request) + align8(length)) ? channel
                                                                                       : NULL;
}

static void put_request(struct channel *channel, const struct request *request,
                        struct slice payload)
{
    queue_put(&channel->requests, request, sizeof *request);
    queue_put_slice(&channel->requests, payload);
    queue_publish(&channel->requests);
}

bool detour_request(struct detours *detours, struct member_session *session, struct request request,
                    struct slice payload)
{
    /* A session takes a new way only when nothing is left on the old one, to keep its order. */
    if (session_has_pending(session) || session->forwarded != answers_owed(session) ||
        session->forwarded == SESSION_PENDING)
        return false;
    struct channel *channel = find_room(detours, session, request.length);
    if (channel == NULL)
        return false;
    request.epoch = detours->context->detour.epoch;
    request.origin = origin_with_mark(session_mark(session, request.origin));
    put_request(channel, &request, payload);
    session_note_forwarded(session, DETOUR_EPOCH);
    return true;
}

bool detour_read(struct detours *detours, struct member_session *session)
{
    struct read_request *read = &session->read;
    struct channel *channel = find_room(detours, session, sizeof read->terms);
    if (channel == NULL)
        return false;
    struct request request = {
        .length = sizeof read->terms,
        .kind = REQUEST_READ,
        .flags = (read->no_wait ? REQUEST_NO_WAIT : 0) | (read->takes_held ? REQUEST_HELD : 0),
        .sequence = read->tag,
        .read = {.first = read->from,
                 .max_entries = read->most != UINT64_MAX ? (uint32_t)read->most : 0},
    };
    put_request(channel, &request, slice_of(&read->terms, sizeof read->terms));
    read->is_away = true;
    session_leave(session, SESSIONS_READING);
    return true;
}

/* False if the detour is of no more use. */
static bool pass_reply(const struct context *context, struct member_session *session,
                       const struct reply *reply, struct slice payload)
{
    if (reply->kind == REPLY_LEADER && reply->count <= answers_owed(session)) {
        session_answer_forwarded(session, *reply);
        return true;
    }
    if (reply->kind != REPLY_READ)
        return false;
    if (!session->read.is_away || reply->tag != session->read.tag)
        return true; /* a newer read has replaced it */
    /* A client counts on one member showing it one log. */
    if (reply->status == REPLY_FORKED || !lineage_equals(reply->lineage, lineage_of(context->log)))
        return false;
    session->read.is_away = false;
    session_reply_with(session, reply, payload);
    session_on_doorbell(session);
    return true;
}

static void pass_replies(struct detours *detours, struct channel *channel)
{
    struct queue *queue = &channel->replies;
    struct reply reply;
    while (queue_waiting(queue) >= sizeof reply) {
        ring_read(&queue->ring, queue->position, &reply, sizeof reply);
        uint64_t size = sizeof reply + align8(reply.length);
        if (size > queue_waiting(queue))
            return;
        if (!pass_reply(detours->context, channel->session, &reply,
                        ring_slice(&queue->ring, queue->position + sizeof reply, reply.length))) {
            end_channel(detours, channel);
            return;
        }
        queue->position += size;
        queue_release(queue);
    }
}

static bool admit_guest(struct detours *detours, int peer, uint64_t id)
{
    struct channel *channel = add_channel(detours, peer, id, true);
    if (channel == NULL)
        return false;
    channel->session = session_open_guest(detours->sessions, &channel->page, channel->queues,
                                          channel->requests.ring.size, peer);
    if (channel->session == NULL)
        return false;
    channel->session->channel = channel;
    return true;
}

static struct channel **place_of(struct detours *detours, int peer,
                                 const struct channel_message *message)
{
    bool is_guest = (message->head.flags & CHANNEL_TO_GUEST) != 0;
    struct channel **place = &detours->channels;
    while (*place != NULL && ((*place)->peer != peer || (*place)->id != message->id ||
                              (*place)->is_guest != is_guest))
        place = &(*place)->next;
    return place;
}

const char *detours_receive(struct detours *detours, int peer, const void *bytes, size_t length)
{
    struct channel_message message;
    if (!message_take(&message, sizeof message, bytes, length))
        return NULL;
    if ((message.head.flags & CHANNEL_OPENS) != 0 && !admit_guest(detours, peer, message.id))
        return "there is no room for its clients";
    struct channel **place = place_of(detours, peer, &message);
    struct channel *channel = *place;
    if (channel != NULL && (message.head.flags & CHANNEL_CLOSES) != 0) {
        end_channel(detours, channel);
        remove_channel(detours, place);
        return NULL;
    }
    if (channel == NULL || channel->session == NULL)
        return NULL;
    struct slice rest = slice_of((const uint8_t *)bytes + sizeof message, length - sizeof message);
    if (!channel_receive(channel, &message, rest))
        return "it sends more for a client than it may";
    if (channel->is_guest)
        session_on_doorbell(channel->session);
    else
        pass_replies(detours, channel);
    return NULL;
}

bool detours_pump(struct detours *detours)
{
    bool sent = false;
    detours->is_congested = false;
    for (struct channel **place = &detours->channels; *place != NULL;) {
        enum channel_progress progress = channel_pump(*place, detours->context);
        sent |= progress == CHANNEL_SENT;
        detours->is_congested |= progress == CHANNEL_CONGESTED;
        if (progress == CHANNEL_OVER)
            remove_channel(detours, place);
        else
            place = &(*place)->next;
    }
    return sent;
}

static bool is_spent(const struct context *context, struct channel *channel)
{
    const struct member_session *session = channel->session;
    if (channel->peer == context->detour.via) {
        channel->give_up_ns = 0;
        return answers_owed(session) == 0 && !session->read.is_away &&
               !session_is_in(session, SESSIONS_POLLED);
    }
    if (channel->give_up_ns == 0)
        channel->give_up_ns = context->now_ns + TIMEOUTS_TO_DRAIN * context->settings.timeout_ns;
    return answers_owed(session) == 0 || context->now_ns >= channel->give_up_ns;
}

void detours_review(struct detours *detours)
{
    for (struct channel *channel = detours->channels; channel != NULL; channel = channel->next) {
        if (!channel->is_guest && channel->session != NULL && is_spent(detours->context, channel))
            end_channel(detours, channel);
    }
}

void detours_give_up(struct detours *detours, int peer)
{
    for (struct channel *channel = detours->channels; channel != NULL; channel = channel->next) {
        if (channel->peer == peer)
            end_channel(detours, channel);
    }
}

void detours_close(struct detours *detours, int peer)
{
    detours_give_up(detours, peer);
    for (struct channel **place = &detours->channels; *place != NULL;) {
        if ((*place)->peer == peer)
            remove_channel(detours, place);
        else
            place = &(*place)->next;
    }
}
