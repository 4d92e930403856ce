#include "member/peers.h"

static void lose(struct member_peers *peers, int peer)
{
    peers->counts[peer].suspicions += has_member(peers->was_alive, peer);
    liveness_lose(peers->liveness, peer);
    peers->was_alive = without_member(peers->was_alive, peer);
    replica_peer_lost(peers->context->replica, peer);
    forward_close(peers->forwarder, peer);
    verify_peer_lost(peers->verifier, peer);
    peers->linked = without_member(peers->linked, peer);
    context_ready(peers->context, WORK_ROLE);
}

/* The crash mark, a broken link and the closed connection can each be the first sign of one. */
static bool note_clean_stop(const struct member_peers *peers, int peer)
{
    const struct beat *beat = &peers->context->view->beats[peer];
    /* With no counter, the flags are those of the peer's previous life. */
    if (!has_member(peers->linked, peer) || beat->counter == 0 || (beat->flags & BEAT_LEAVING) == 0)
        return false;
    context_note(peers->context, "member %d has stopped, as it announced: it counts as dead", peer);
    return true;
}

void peer_on_closed(struct member_peers *peers, int peer)
{
    struct context *context = peers->context;
    if (has_member(peers->linked, peer) && !note_clean_stop(peers, peer))
        context_note(context, "the connection to member %d closed: it counts as dead", peer);
    lose(peers, peer);
    context->fabric->ops->disconnect(context->fabric, peer);
}

/* Closing the link is slow, and can wait until its TCP connection ends. */
void peer_on_crash(struct member_peers *peers, int peer)
{
    if (!note_clean_stop(peers, peer))
        context_note(peers->context, "member %d has left its crash mark: it counts as dead", peer);
    lose(peers, peer);
}

void peer_end_link(struct member_peers *peers, int peer)
{
    lose(peers, peer);
    peers->context->host.drop_link(peers->context->host.context, peer);
}

void peer_drop_link(struct member_peers *peers, int peer, const char *why)
{
    /* A link that never comes up is tried every second, and must not flood the log. */
    uint32_t drops = ++peers->drops[peer];
    if (drops == 1)
        context_note(peers->context, "dropping the link to member %d: %s", peer, why);
    else if ((drops & (drops - 1)) == 0 || drops % 1024 == 0)
        context_note(peers->context, "dropping the link to member %d, %u times in a row: %s", peer,
                     drops, why);
    peer_end_link(peers, peer);
}

void peer_on_link_down(struct member_peers *peers, int peer, const char *why)
{
    if (note_clean_stop(peers, peer)) {
        peer_end_link(peers, peer);
        return;
    }
    peers->counts[peer].link_failures++;
    peer_drop_link(peers, peer, why);
}

void peer_on_link_up(struct member_peers *peers, int peer)
{
    const struct context *context = peers->context;
    if (!forward_open(peers->forwarder, peer)) {
        peer_drop_link(peers, peer, "out of memory");
        return;
    }
    peers->linked |= member_bit(peer);
    peers->drops[peer] = 0;
    peers->counts[peer].links++;
    replica_peer_linked(context->replica, peer);
    context->fabric->ops->read_beat(context->fabric, peer);
}

void peer_review_all(struct member_peers *peers)
{
    uint16_t alive = view_live_peers(peers->context->view);
    FOR_MEMBERS (peer, alive & ~peers->was_alive)
        context_note(peers->context, "member %d is alive", peer);
    FOR_MEMBERS (peer, peers->was_alive & ~alive) {
        context_note(peers->context, "member %d is silent: it counts as dead", peer);
        peers->counts[peer].suspicions++;
        forward_give_up(peers->forwarder, peer);
    }
    peers->was_alive = alive;
}
