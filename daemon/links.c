#include "daemon/links.h"

static bool is_dropped(const struct links *links, int peer)
{
    return (links->dropped & (1U << peer)) != 0;
}

static void end_session(struct links *links, int peer)
{
    links->sessions[peer] = 0;
    links->dropped &= ~(1U << peer);
    node_link_lost(links->node, peer);
}

void links_receive(struct links *links, const struct mail *mail)
{
    int peer = mail->peer;
    if (mail->kind == MAIL_MET) {
        /* The session before it has already ended, by a MAIL_PARTED or by a drop. */
        links->sessions[peer] = mail->session;
        links->fabric->ops->connect(links->fabric, peer);
        return;
    }
    if (mail->session != links->sessions[peer])
        return;
    if (mail->kind == MAIL_PARTED)
        end_session(links, peer);
    else if (!is_dropped(links, peer))
        links->fabric->ops->setup(links->fabric, peer, mail->bytes, mail->length);
}

void links_send_setup(struct links *links, int peer, const void *bytes, size_t length)
{
    if (links->sessions[peer] == 0 || is_dropped(links, peer))
        return;
    struct mail mail = {
        .kind = MAIL_SETUP,
        .peer = peer,
        .session = links->sessions[peer],
        .length = length,
        .bytes = bytes,
    };
    if (!mailbox_post(links->outbox, &mail))
        links_drop(links, peer);
}

void links_drop(struct links *links, int peer)
{
    if (links->sessions[peer] != 0)
        links->dropped |= 1U << peer;
}

void links_settle(struct links *links)
{
    for (int peer = 0; peer < MAX_MEMBERS; peer++) {
        if (!is_dropped(links, peer))
            continue;
        struct mail mail = {.kind = MAIL_PARTED, .peer = peer, .session = links->sessions[peer]};
        if (mailbox_post(links->outbox, &mail))
            end_session(links, peer);
    }
}
