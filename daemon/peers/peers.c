#include "daemon/peers/peers.h"

#include <unistd.h>

#include "common/base/invariant.h"
#include "common/base/log.h"
#include "common/base/text.h"

/* An absent peer may be back at any moment. One that answers, to no avail, needs an operator. */
#define FIRST_PAUSE_MS 2
#define ABSENT_PAUSE_MS 50
#define FRUITLESS_PAUSE_MS 1000

/* How long the lower index leaves it to the higher to call. */
#define CALL_AWAITED_MS 200

/* After a shorter session the pauses keep growing: its link may never have worked. */
#define SOUND_SESSION_MS 5000

/* Members seldom start at the same instant, so a short absence is no news. */
#define PATIENCE_MS 2000
#define REMINDER_MS 60000

static uint64_t now_ms(const struct peer *peer)
{
    return uv_now(peer->peers->connector.loop);
}

static const struct configuration *configuration_of(const struct peers *peers)
{
    return &peers->connector.directory->configuration;
}

static bool dials_to_link(const struct peer *peer)
{
    return peer->index < peer->peers->connector.place->self;
}

static bool is_isolated(const struct peers *peers)
{
    return uv_now(peers->connector.loop) < peers->isolated_until_ms;
}

static void report_absence(struct peer *peer, const char *why)
{
    if (peer->connection != NULL || now_ms(peer) < peer->quiet_until_ms)
        return;
    peer->quiet_until_ms = now_ms(peer) + REMINDER_MS;
    const struct seat *seat = &configuration_of(peer->peers)->seats[peer->index];
    log_line("still waiting for member %d (%s, port %u): %s", peer->index, seat->address,
             seat->port, why);
}

static void on_dial_time(uv_timer_t *timer);

static void dial_later(struct peer *peer, uint64_t longest_pause_ms)
{
    if (peer->connection != NULL)
        return;
    if (!dials_to_link(peer))
        longest_pause_ms = FRUITLESS_PAUSE_MS;
    peer->pause_ms = min_u64(max_u64(2 * peer->pause_ms, FIRST_PAUSE_MS), longest_pause_ms);
    uv_timer_start(&peer->timer, on_dial_time, peer->pause_ms, 0);
}

static void on_dial_failed(void *context, int index, const char *why)
{
    struct peer *peer = &((struct peers *)context)->members[index];
    peer->dialing = peer->behind = false;
    directory_refresh(peer->peers->connector.directory, index);
    if (why != NULL)
        report_absence(peer, why);
    dial_later(peer, why != NULL ? ABSENT_PAUSE_MS : FRUITLESS_PAUSE_MS);
}

static void on_dial_time(uv_timer_t *timer)
{
    struct peer *peer = timer->data;
    struct connector *connector = &peer->peers->connector;
    if (is_isolated(peer->peers)) {
        dial_later(peer, ABSENT_PAUSE_MS);
        return;
    }
    const struct sockaddr_storage *address =
        directory_next(connector->directory, peer->index, connector->place->address.ss_family);
    peer->dialing = true;
    if (directory_is_out_of_reach(connector->directory, peer->index))
        on_dial_failed(peer->peers, peer->index,
                       "it is not on this host, and fabric = shm needs all members on one: take it "
                       "out with `baton member remove`");
    else if (address != NULL)
        connector_dial(connector, peer->index, address);
    else if (!directory_has_answer(connector->directory, peer->index))
        on_dial_failed(peer->peers, peer->index, "the name service has not answered for it");
    else
        on_dial_failed(peer->peers, peer->index,
                       "it has no address in the same family, IPv4 or IPv6, as this member's");
}

static void stop_seeking(struct peer *peer)
{
    uv_timer_stop(&peer->timer);
    connector_cancel(&peer->peers->connector, peer->index);
    peer->dialing = peer->behind = false;
}

static void seek(struct peer *peer)
{
    peer->quiet_until_ms = now_ms(peer) + PATIENCE_MS;
    if (!dials_to_link(peer))
        peer->pause_ms = max_u64(peer->pause_ms, CALL_AWAITED_MS / 2);
    dial_later(peer, FRUITLESS_PAUSE_MS);
}

/* Something has changed, so the next dial may do better than the last. */
static void hurry(struct peer *peer)
{
    if (peer->connection != NULL)
        return;
    peer->pause_ms = 0;
    if (!peer->dialing)
        dial_later(peer, FRUITLESS_PAUSE_MS);
}

static void dial_again(struct peer *peer, const struct peer_handshake *handshake)
{
    bool behind = handshake->verdict == HANDSHAKE_BEHIND;
    if (behind && !peer->behind)
        peer->pause_ms = 0;
    peer->behind = behind;
    peer->dialing = false;
    /* If it is this member that cannot take in a list, the member says why, and once is enough. */
    if (!behind)
        report_absence(peer, "it answers, but has not connected (if this lasts, see its log)");
    else if (configuration_is_newer(&handshake->ours.configuration,
                                    &handshake->theirs.configuration))
        report_absence(peer,
                       "it has not taken in the list of members (if this lasts, see its log)");
    dial_later(peer, FRUITLESS_PAUSE_MS);
}

static void on_compared(void *context, const struct peer_handshake *handshake)
{
    struct peers *peers = context;
    struct peer *peer = &peers->members[handshake->peer];
    const struct configuration *theirs = &handshake->theirs.configuration;
    /* If the mailbox is full, the next handshake brings the list again. */
    if (handshake->verdict == HANDSHAKE_BEHIND &&
        configuration_is_newer(theirs, configuration_of(peers)) && !is_isolated(peers))
        (void)mailbox_post_configuration(
            peers->protocol,
            (struct mail){.kind = MAIL_HEARD, .identity = handshake->theirs.identity}, theirs);
    if (handshake->dialed)
        dial_again(peer, handshake);
    else if (handshake->verdict == HANDSHAKE_LINK && uv_is_active((uv_handle_t *)&peer->timer))
        uv_timer_start(&peer->timer, on_dial_time, 0, 0); /* it is ready for a call */
}

static void on_refused(void *context, const struct peer_handshake *handshake, const char *why)
{
    const struct peers *peers = context;
    struct mail mail = {
        .kind = hello_shows_fork(&handshake->ours, &handshake->theirs) ? MAIL_FORKED : MAIL_REFUSED,
        .peer = handshake->peer,
        .length = strlen(why) + 1,
        .bytes = why,
    };
    (void)mailbox_post(peers->protocol, &mail); /* the next handshake brings it again */
}

static struct mail mail_about(const struct peer *peer, enum mail_kind kind)
{
    return (struct mail){.kind = kind, .peer = peer->index, .session = peer->session};
}

static void close_session(struct peer *peer)
{
    peer_connection_close(peer->connection);
    peer->connection = NULL;
    agreement_set_connection(peer->peers->connector.agreement, peer->index, NULL);
    struct mail mail = mail_about(peer, MAIL_PARTED);
    bool posted = mailbox_post(peer->peers->protocol, &mail);
    assert(posted);
}

static void end_session(struct peer *peer, const char *why)
{
    log_line("lost the connection with member %d: %s", peer->index, why);
    close_session(peer);
    if (now_ms(peer) - peer->met_ms >= SOUND_SESSION_MS)
        peer->pause_ms = 0;
    seek(peer);
}

/* No session so far has proved it. */
static void on_got_secret(void *context)
{
    struct peers *peers = context;
    FOR_MEMBERS (index,
                 without_member(configuration_of(peers)->members, peers->connector.place->self)) {
        if (peers->members[index].connection != NULL)
            end_session(&peers->members[index], "it was made without the secret");
        hurry(&peers->members[index]);
    }
}

static void on_frame(void *owner, uint16_t kind, const void *bytes, size_t length)
{
    struct peer *peer = owner;
    if (kind != FRAME_SETUP) {
        agreement_receive(peer->peers->connector.agreement, peer->index, kind, bytes, length);
        return;
    }
    struct mail mail = mail_about(peer, MAIL_SETUP);
    mail.bytes = bytes;
    mail.length = length;
    if (!mailbox_post(peer->peers->protocol, &mail))
        end_session(peer, "the protocol thread is not keeping up");
}

static void on_broken(void *owner, const char *why)
{
    end_session(owner, why);
}

static const struct peer_handlers handlers = {.frame = on_frame, .broken = on_broken};

static void on_met(void *context, int index, struct peer_connection *connection,
                   const struct configuration *theirs)
{
    struct peers *peers = context;
    struct peer *peer = &peers->members[index];
    if (peer->connection != NULL)
        end_session(peer, "it has connected anew");
    peer->session = ++peers->sessions_begun;
    /* A call for hellos that is under way runs to its end: the peer would log a broken one. */
    uv_timer_stop(&peer->timer);
    peer->dialing = peer->behind = false;
    if (is_isolated(peers) ||
        !mailbox_post_configuration(peers->protocol, mail_about(peer, MAIL_MET), theirs)) {
        peer_connection_close(connection);
        seek(peer);
        return;
    }
    peer_connection_hand_over(connection, &handlers, peer);
    peer->connection = connection;
    peer->met_ms = now_ms(peer);
    log_line("met member %d", index);
    agreement_set_connection(peers->connector.agreement, index, connection);
}

void peers_accept(struct peers *peers, int fd, const struct sockaddr *from)
{
    if (is_isolated(peers))
        close(fd);
    else
        connector_accept(&peers->connector, fd, from);
}

/* Replaces any isolation that is under way, so a time of zero ends that. */
static void isolate(struct peers *peers, uint64_t duration_ns)
{
    peers->isolated_until_ms =
        uv_now(peers->connector.loop) + (duration_ns + MILLISECOND - 1) / MILLISECOND;
    for (int index = 0; index < MAX_MEMBERS && is_isolated(peers); index++) {
        if (peers->members[index].connection != NULL)
            end_session(&peers->members[index], "an injected fault isolates this member");
    }
}

static void tell_first_list(const struct configuration *configuration)
{
    char indexes[4 * MAX_MEMBERS] = "";
    FOR_MEMBERS (index, configuration->members)
        text_append(indexes, sizeof indexes, indexes[0] == '\0' ? "%d" : ", %d", index);
    log_line("the members, %s: %s",
             configuration->version != 0 ? "as the log lists them" : "until the log lists them",
             indexes);
}

static void follow(struct peers *peers, const struct configuration *configuration)
{
    const struct configuration old = *configuration_of(peers);
    int self = peers->connector.place->self;
    if (old.members == 0)
        tell_first_list(configuration);
    directory_follow(peers->connector.directory, configuration);
    FOR_MEMBERS (index, without_member(old.members | configuration->members, self)) {
        struct peer *peer = &peers->members[index];
        if (!configuration_agrees_on(&old, configuration, index)) {
            stop_seeking(peer);
            if (peer->connection != NULL)
                close_session(peer);
            if (!has_member(configuration->members, index))
                continue;
            seek(peer);
        }
        /* At the start, the higher index is about to call. After a change, it may not know to. */
        if (old.members != 0)
            hurry(peer);
    }
    agreement_review(peers->connector.agreement);
}

void peers_receive(struct peers *peers, const struct mail *mail)
{
    if (mail->kind == MAIL_ISOLATE) {
        isolate(peers, mail->duration_ns);
        return;
    }
    if (mail->kind == MAIL_IDENTITY) {
        struct configuration configuration;
        mail_configuration(mail, &configuration);
        peers->connector.identity = mail->identity;
        follow(peers, &configuration);
        return;
    }
    struct peer *peer = &peers->members[mail->peer];
    if (peer->connection == NULL || peer->session != mail->session)
        return;
    if (mail->kind == MAIL_SETUP)
        peer_connection_send(peer->connection, FRAME_SETUP, mail->bytes, mail->length);
    else
        end_session(peer, "the fabric's link is down");
}

void peers_start(struct peers *peers, struct agreement *agreement, const struct place *place,
                 struct mailbox *protocol)
{
    struct directory *directory = agreement->directory;
    *peers = (struct peers){.protocol = protocol};
    peers->connector = (struct connector){
        .loop = directory->loop,
        .place = place,
        .directory = directory,
        .agreement = agreement,
        .context = peers,
        .met = on_met,
        .compared = on_compared,
        .got_secret = on_got_secret,
        .refused = on_refused,
        .dial_failed = on_dial_failed,
        .attempts = TAILQ_HEAD_INITIALIZER(peers->connector.attempts),
    };
    for (int index = 0; index < MAX_MEMBERS; index++) {
        struct peer *peer = &peers->members[index];
        *peer = (struct peer){.peers = peers, .index = index};
        uv_timer_init(directory->loop, &peer->timer);
        peer->timer.data = peer;
    }
}

void peers_stop(struct peers *peers)
{
    connector_cancel(&peers->connector, NO_MEMBER);
    for (int index = 0; index < MAX_MEMBERS; index++) {
        struct peer *peer = &peers->members[index];
        if (peer->connection != NULL)
            peer_connection_close(peer->connection);
        uv_close((uv_handle_t *)&peer->timer, NULL);
    }
}
