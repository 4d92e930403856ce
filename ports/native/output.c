/* From a connection's session to its client. What is small and urgent goes ahead of bulk data. */
#include "common/base/clock.h"
#include "ports/native/connection.h"

#define FRAMES_A_TURN 2

static uint64_t produced(const struct link *link)
{
    return link->replies.position + queue_waiting(&link->replies);
}

static void add_notice(struct native_connection *connection)
{
    const struct link *link = &connection->session.link;
    const struct network_notice *last = &connection->noticed;
    /* The farewell is read first, so that the position covers every reply made before it. */
    bool farewell = atomic_load(&link->page->farewell) != 0;
    struct known_commit commit = page_commit(link->page);
    struct network_notice notice = {
        .leader_epoch = atomic_load(&link->page->leader_epoch),
        .pulse = atomic_load(&link->page->pulse),
        .commit = commit.index,
        .commit_epoch = commit.epoch,
        .commit_position = commit.position,
        .received = link->requests.position,
        .farewell = farewell ? produced(link) + 1 : 0,
        .configuration_version = atomic_load(&link->page->configuration_version),
        .forked = atomic_load(&link->page->forked),
    };
    if (connection->notice_owed || notice.leader_epoch != last->leader_epoch ||
        notice.farewell != last->farewell ||
        notice.configuration_version != last->configuration_version ||
        notice.forked != last->forked || (connection->pulse_owed && notice.pulse != last->pulse)) {
        network_output_message(&connection->output, NETWORK_NOTICE, &notice, sizeof notice);
        connection->noticed = notice;
    }
    connection->notice_owed = connection->pulse_owed = false;
}

static void add_offer(struct native_connection *connection)
{
    struct network_offer offer;
    if (connection->offer_owed && datagrams_offer(&connection->datagrams, &offer))
        network_output_message(&connection->output, NETWORK_OFFER, &offer, sizeof offer);
    connection->offer_owed = false;
}

static struct stream_span next_span(struct native_connection *connection, uint64_t now_ns)
{
    if (connection->session.link.state == LINK_ENDED)
        connection->sender.piece_bytes = connection->sender.due_ns = 0;
    return reply_sender_next(&connection->sender, produced(&connection->session.link), now_ns);
}

/* False if replies have to wait for a send credit. */
static bool load_output(struct native_connection *connection, uint64_t now_ns)
{
    struct stream_span span = next_span(connection, now_ns);
    bool carried = span.carrier != CARRIER_DATAGRAM || datagrams_send(&connection->datagrams, span);
    connection->pulse_owed |= span.carrier != CARRIER_NONE;
    add_notice(connection);
    add_offer(connection);
    if (span.carrier == CARRIER_TCP)
        network_output_data(&connection->output, span);
    if (!carried)
        reply_sender_hold(&connection->sender, now_ns);
    else if (span.carrier != CARRIER_NONE)
        reply_sender_sent(&connection->sender, span, now_ns);
    return carried;
}

static bool flush(struct native_connection *connection, uint64_t now_ns)
{
    struct network_output *output = &connection->output;
    uint64_t before = output->position;
    bool sound = network_output_flush(output, &connection->net->socket,
                                      &connection->session.link.replies.ring);
    if (output->position != before)
        connection->memory.replies_moved_ns = now_ns;
    return sound;
}

bool native_write(struct native_connection *connection)
{
    struct network_output *output = &connection->output;
    if (connection->session.queued == NULL)
        return network_output_flush(output, &connection->net->socket, NULL);
    /* Whatever the member does from here on rings the doorbell. */
    (void)port_session_listen(&connection->session);
    uint64_t now_ns = clock_now_ns();
    if (!flush(connection, now_ns))
        return false;
    connection->more_output = true;
    for (int i = 0; i < FRAMES_A_TURN && connection->more_output && network_output_is_idle(output);
         i++) {
        bool carried = load_output(connection, now_ns);
        if (!flush(connection, now_ns))
            return false;
        connection->more_output =
            !network_output_is_idle(output) ||
            (carried && next_span(connection, now_ns).carrier != CARRIER_NONE);
    }
    if (connection->datagrams.report_owed)
        datagrams_send(&connection->datagrams, (struct stream_span){CARRIER_DATAGRAM, 0, 0});
    return true;
}
