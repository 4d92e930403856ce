#include "daemon/peers/links.h"

static bool is_dropped(const struct links *links, int peer)
{
    return (links->dropped & (1U << peer)) != 0;
}

static void end_session(struct links *links, int peer)
{
    links->sessions[peer] = 0;
    links->dropped &= ~(1U << peer);
    member_link_lost(links->member, peer);
}

static void begin_session(struct links *links, const struct mail *mail)
{
    struct configuration theirs;
    mail_configuration(mail, &theirs);
    /* The session before it has already ended, by a MAIL_PARTED or by a drop. */
    links->sessions[mail->peer] = mail->session;
    if (configuration_agrees_on(member_configuration(links->member), &theirs, mail->peer))
        links->fabric->ops->connect(links->fabric, mail->peer);
    else
        links_drop(links, mail->peer); /* the seat changed while the mail was on its way */
}

static void hear(struct links *links, const struct mail *mail)
{
    struct configuration theirs;
    mail_configuration(mail, &theirs);
    member_hear_of(links->member, mail->identity, &theirs);
}

void links_receive(struct links *links, const struct mail *mail)
{
    int peer = mail->peer;
    if (mail->kind == MAIL_MET) {
        begin_session(links, mail);
        return;
    }
    if (mail->kind == MAIL_AGREED) {
        member_secret_agreed(links->member);
        return;
    }
    if (mail->kind == MAIL_HEARD) {
        hear(links, mail);
        return;
    }
    if (mail->kind == MAIL_REFUSED || mail->kind == MAIL_FORKED) {
        member_hear_refusal(links->member, peer, mail->kind == MAIL_FORKED, mail->bytes);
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
