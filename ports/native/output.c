/* From a visitor's session to its client. What is small and urgent goes ahead of bulk data. */
#include "common/base/clock.h"
#include "ports/native/state.h"

#define FRAMES_A_TURN 2

static uint64_t produced(const struct port_session *session)
{
    return session->replies.position + queue_waiting(&session->replies);
}

static void add_notice(struct visitor *visitor)
{
    const struct port_session *session = visitor->session;
    const struct network_notice *last = &visitor->noticed;
    /* The farewell is read first, so that the position covers every reply made before it. */
    bool farewell = atomic_load(&session->page->farewell) != 0;
    struct known_commit commit = page_commit(session->page);
    struct network_notice notice = {
        .leader_epoch = atomic_load(&session->page->leader_epoch),
        .pulse = atomic_load(&session->page->pulse),
        .commit = commit.index,
        .commit_epoch = commit.epoch,
        .received = session->requests.position,
        .farewell = farewell ? produced(session) + 1 : 0,
        .configuration_version = atomic_load(&session->page->configuration_version),
        .forked = atomic_load(&session->page->forked),
    };
    if (visitor->notice_owed || notice.leader_epoch != last->leader_epoch ||
        notice.farewell != last->farewell ||
        notice.configuration_version != last->configuration_version ||
        notice.forked != last->forked || (visitor->pulse_owed && notice.pulse != last->pulse)) {
        network_output_message(&visitor->output, NETWORK_NOTICE, &notice, sizeof notice);
        visitor->noticed = notice;
    }
    visitor->notice_owed = visitor->pulse_owed = false;
}

static void add_offer(struct visitor *visitor)
{
    struct network_offer offer;
    if (visitor->datagrams.offer_wanted && datagrams_offer(visitor, &offer))
        network_output_message(&visitor->output, NETWORK_OFFER, &offer, sizeof offer);
    visitor->datagrams.offer_wanted = false;
}

static struct stream_span next_span(struct visitor *visitor, uint64_t now_ns)
{
    if (visitor->session->ended)
        visitor->sender.piece_bytes = visitor->sender.due_ns = 0;
    return reply_sender_next(&visitor->sender, produced(visitor->session), now_ns);
}

/* False if replies have to wait for a send credit. */
static bool load_output(struct visitor *visitor, uint64_t now_ns)
{
    struct stream_span span = next_span(visitor, now_ns);
    bool carried = span.carrier != CARRIER_DATAGRAM || datagrams_send(visitor, span);
    visitor->pulse_owed |= span.carrier != CARRIER_NONE;
    add_notice(visitor);
    add_offer(visitor);
    if (span.carrier == CARRIER_TCP)
        network_output_data(&visitor->output, span);
    if (!carried)
        reply_sender_hold(&visitor->sender, now_ns);
    else if (span.carrier != CARRIER_NONE)
        reply_sender_sent(&visitor->sender, span, now_ns);
    return carried;
}

static bool flush(struct visitor *visitor, uint64_t now_ns)
{
    struct network_output *output = &visitor->output;
    uint64_t before = output->position;
    bool sound = network_output_flush(output, &(struct net_socket){visitor->socket},
                                      &visitor->session->replies.ring);
    if (output->position != before)
        visitor->replies_moved_ns = now_ns;
    return sound;
}

bool visitor_write(struct visitor *visitor)
{
    struct network_output *output = &visitor->output;
    if (visitor->session == NULL)
        return network_output_flush(output, &(struct net_socket){visitor->socket}, NULL);
    /* Whatever the node does from here on rings the doorbell. */
    (void)port_session_listen(visitor->session);
    uint64_t now_ns = clock_now_ns();
    if (!flush(visitor, now_ns))
        return false;
    visitor->more_output = true;
    for (int i = 0; i < FRAMES_A_TURN && visitor->more_output && network_output_is_idle(output);
         i++) {
        bool carried = load_output(visitor, now_ns);
        if (!flush(visitor, now_ns))
            return false;
        visitor->more_output = !network_output_is_idle(output) ||
                               (carried && next_span(visitor, now_ns).carrier != CARRIER_NONE);
    }
    if (visitor->datagrams.report_owed)
        datagrams_send(visitor, (struct stream_span){CARRIER_DATAGRAM, 0, 0});
    return true;
}
