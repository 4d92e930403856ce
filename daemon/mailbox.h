/* One direction of the traffic between the main thread and the protocol thread. Lock-free. */
#ifndef BATON_DAEMON_MAILBOX_H
#define BATON_DAEMON_MAILBOX_H

#include "common/base/queue.h"
#include "fabric/fabric.h"
#include "member/member.h"

#define MAILBOX_BYTES (256 * KIB)

enum mail_kind {
    MAIL_MET,      /* to the protocol thread: a session begins with `peer`, who has this list */
    MAIL_HEARD,    /* to the protocol thread: a peer with this identity has a newer list */
    MAIL_REFUSED,  /* to the protocol thread: a meeting with `peer` failed, for the reason given */
    MAIL_FORKED,   /* the same, where the reason is that their logs have forked */
    MAIL_SETUP,    /* either way: the fabric's set-up bytes */
    MAIL_PARTED,   /* either way: the session is over. Never refused on its way to the protocol */
    MAIL_IDENTITY, /* to the main thread: the member is open, with this identity and list now */
    MAIL_ISOLATE,  /* to the main thread, as is the next: suffer this fault for `duration_ns` */
    MAIL_CRASH,
    MAIL_INVITE, /* to the main thread: `peer` may fetch the secret. The bytes are its seat */
    MAIL_ROTATE, /* to the main thread: the bytes are a rotation_order */
    MAIL_AGREED, /* to the protocol thread: there is a secret */
};

struct rotation_order {
    uint64_t generation;
    uint64_t ends_sessions;
};

struct mail {
    enum mail_kind kind;
    int peer;
    uint64_t session; /* never zero, and never used twice, so that late mail can be told */
    struct identity identity;
    uint64_t duration_ns;
    size_t length;
    const void *bytes; /* set-up or a list; once taken, good until the next mailbox_take() */
};

struct mailbox {
    struct queue_counters counters;
    alignas(128) struct queue sender;
    void (*notify)(void *context);
    void *context;
    alignas(128) struct queue receiver;
    uint8_t taken[FABRIC_SETUP_BYTES];
    uint8_t bytes[MAILBOX_BYTES];
};

/* `notify` runs on the sender's thread after each post. */
void mailbox_init(struct mailbox *mailbox, void (*notify)(void *context), void *context);

/* False if the mailbox is full. Other mail always leaves room for one MAIL_PARTED a member. */
bool mailbox_post(struct mailbox *mailbox, const struct mail *mail);

/* For the kinds that carry a list of members, which goes encoded in place of `bytes`. */
bool mailbox_post_configuration(struct mailbox *mailbox, struct mail mail,
                                const struct configuration *configuration);
void mail_configuration(const struct mail *mail, struct configuration *configuration);

bool mailbox_take(struct mailbox *mailbox, struct mail *mail);

static inline bool mailbox_has_mail(const struct mailbox *mailbox)
{
    return queue_waiting(&mailbox->receiver) != 0;
}

#endif
