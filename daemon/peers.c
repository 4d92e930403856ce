#include "daemon/peers.h"

#include <unistd.h>

#include "common/invariant.h"
#include "daemon/log.h"

/* An absent peer may be back at any moment. One that answers, to no avail, needs an operator. */
#define FIRST_PAUSE_MS 2
#define ABSENT_PAUSE_MS 50
#define FRUITLESS_PAUSE_MS 1000

/* After a shorter session the pauses keep growing: its link may never have worked. */
#define SOUND_SESSION_MS 5000

/* Members seldom start at the same instant, so a short absence is no news. */
#define PATIENCE_MS 2000
#define REMINDER_MS 60000

static uint64_t now_ms(const struct peer *peer)
{
    return uv_now(peer->peers->lobby.loop);
}

static bool we_dial(const struct peer *peer)
{
    return peer->index < peer->peers->lobby.place->self;
}

static bool is_isolated(const struct peers *peers)
{
    return uv_now(peers->lobby.loop) < peers->isolated_until_ms;
}

static void report_absence(struct peer *peer, const char *why)
{
    if (now_ms(peer) < peer->quiet_until_ms)
        return;
    peer->quiet_until_ms = now_ms(peer) + REMINDER_MS;
    const struct config_member *member =
        config_member(&peer->peers->lobby.place->config, peer->index);
    log_line("still waiting for member %d (%s, port %u): %s", peer->index, member->address,
             member->port, why);
}

static void on_dial_time(uv_timer_t *timer);

static void dial_later(struct peer *peer, uint64_t longest_pause_ms)
{
    peer->pause_ms = min_u64(max_u64(2 * peer->pause_ms, FIRST_PAUSE_MS), longest_pause_ms);
    uv_timer_start(&peer->timer, on_dial_time, peer->pause_ms, 0);
}

static void on_dial_failed(void *context, int index, const char *why)
{
    struct peer *peer = &((struct peers *)context)->members[index];
    directory_refresh(peer->peers->lobby.directory, index);
    if (why != NULL)
        report_absence(peer, why);
    dial_later(peer, why != NULL ? ABSENT_PAUSE_MS : FRUITLESS_PAUSE_MS);
}

static void on_dial_time(uv_timer_t *timer)
{
    struct peer *peer = timer->data;
    struct lobby *lobby = &peer->peers->lobby;
    if (is_isolated(peer->peers)) {
        dial_later(peer, ABSENT_PAUSE_MS);
        return;
    }
    const struct sockaddr_storage *address =
        directory_next(lobby->directory, peer->index, lobby->place->address.ss_family);
    if (address != NULL)
        lobby_dial(lobby, peer->index, address);
    else
        on_dial_failed(peer->peers, peer->index,
                       "it has no address in the same family, IPv4 or IPv6, as this member's");
}

static void on_no_call(uv_timer_t *timer)
{
    report_absence(timer->data, "it has not connected");
}

static void seek(struct peer *peer)
{
    peer->quiet_until_ms = now_ms(peer) + PATIENCE_MS;
    if (we_dial(peer))
        dial_later(peer, FRUITLESS_PAUSE_MS);
    else
        uv_timer_start(&peer->timer, on_no_call, PATIENCE_MS, REMINDER_MS);
}

static struct mail mail_about(const struct peer *peer, enum mail_kind kind)
{
    return (struct mail){.kind = kind, .peer = peer->index, .session = peer->session};
}

static void end_session(struct peer *peer, const char *why)
{
    log_line("lost the connection with member %d: %s", peer->index, why);
    wire_close(peer->wire);
    peer->wire = NULL;
    struct mail mail = mail_about(peer, MAIL_PARTED);
    bool posted = mailbox_post(peer->peers->protocol, &mail);
    assert(posted);
    if (now_ms(peer) - peer->met_ms >= SOUND_SESSION_MS)
        peer->pause_ms = 0;
    seek(peer);
}

static void on_frame(void *owner, uint16_t kind, const void *bytes, size_t length)
{
    struct peer *peer = owner;
    if (kind != FRAME_SETUP)
        return;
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

static const struct wire_handlers handlers = {.frame = on_frame, .broken = on_broken};

static void on_met(void *context, int index, struct wire *wire)
{
    struct peers *peers = context;
    struct peer *peer = &peers->members[index];
    if (peer->wire != NULL)
        end_session(peer, "it has connected anew");
    peer->session = ++peers->sessions_begun;
    struct mail mail = mail_about(peer, MAIL_MET);
    if (is_isolated(peers) || !mailbox_post(peers->protocol, &mail)) {
        wire_close(wire);
        seek(peer);
        return;
    }
    uv_timer_stop(&peer->timer);
    wire_hand_over(wire, &handlers, peer);
    peer->wire = wire;
    peer->met_ms = now_ms(peer);
    log_line("met member %d", index);
}

void peers_accept(struct peers *peers, int fd, const struct sockaddr *from)
{
    if (is_isolated(peers))
        close(fd);
    else
        lobby_accept(&peers->lobby, fd, from);
}

/* Replaces any isolation that is under way, so a time of zero ends that. */
static void isolate(struct peers *peers, uint64_t duration_ns)
{
    peers->isolated_until_ms =
        uv_now(peers->lobby.loop) + (duration_ns + MILLISECOND - 1) / MILLISECOND;
    for (int index = 0; index < MAX_MEMBERS && is_isolated(peers); index++) {
        if (peers->members[index].wire != NULL)
            end_session(&peers->members[index], "an injected fault isolates this member");
    }
}

void peers_receive(struct peers *peers, const struct mail *mail)
{
    if (mail->kind == MAIL_ISOLATE) {
        isolate(peers, mail->duration_ns);
        return;
    }
    if (mail->kind == MAIL_IDENTITY) {
        peers->lobby.identity = mail->identity;
        return;
    }
    struct peer *peer = &peers->members[mail->peer];
    if (peer->wire == NULL || peer->session != mail->session)
        return;
    if (mail->kind == MAIL_SETUP)
        wire_send(peer->wire, FRAME_SETUP, mail->bytes, mail->length);
    else
        end_session(peer, "the fabric's link is down");
}

void peers_start(struct peers *peers, struct directory *directory, const struct place *place,
                 struct mailbox *protocol)
{
    *peers = (struct peers){.protocol = protocol};
    peers->lobby = (struct lobby){
        .loop = directory->loop,
        .place = place,
        .directory = directory,
        .context = peers,
        .met = on_met,
        .dial_failed = on_dial_failed,
    };
    lobby_open(&peers->lobby);
    for (int index = 0; index < MAX_MEMBERS; index++) {
        if (index == place->self || config_member(&place->config, index) == NULL)
            continue;
        struct peer *peer = &peers->members[index];
        *peer = (struct peer){.peers = peers, .index = index};
        uv_timer_init(directory->loop, &peer->timer);
        peer->timer.data = peer;
        seek(peer);
    }
}

void peers_stop(struct peers *peers)
{
    lobby_close(&peers->lobby);
    for (int index = 0; index < MAX_MEMBERS; index++) {
        struct peer *peer = &peers->members[index];
        if (peer->wire != NULL)
            wire_close(peer->wire);
        if (peer->peers != NULL)
            uv_close((uv_handle_t *)&peer->timer, NULL);
    }
}
