/* The member has the users, and the main thread the secret. This is how each learns of the other.
 */
#ifndef BATON_DAEMON_PROTOCOL_ACCESS_H
#define BATON_DAEMON_PROTOCOL_ACCESS_H

#include "daemon/mailbox.h"
#include "daemon/peers/agreement.h"

struct shared_access {
    bool awaits_secret; /* at the start */
    _Atomic struct secret_state secret;
    _Atomic(struct users *) users; /* NULL unless there is news */
};

/* The protocol thread's, as in struct member_host. The caller wakes the main thread for users. */
void access_show_users(struct shared_access *access, const struct users *users);
void access_invite(struct mailbox *outbox, int member, const struct seat *seat);
enum reply_status access_tend_secret(struct shared_access *access, struct mailbox *outbox,
                                     struct secret_body order, uint64_t *value);

/* The main thread's. The second is false for other mail. */
void access_pass_users(struct shared_access *access);
bool access_take_mail(struct agreement *agreement, const struct mail *mail);

#endif
