/* Takes requests off the sessions' queues, and does, forwards or refuses each. All are untrusted.
 */
#ifndef BATON_MEMBER_CLIENTS_REQUESTS_H
#define BATON_MEMBER_CLIENTS_REQUESTS_H

#include "member/clients/backup.h"
#include "member/clients/reads.h"
#include "member/clients/reservations.h"
#include "member/machines/keys.h"
#include "member/pace.h"
#include "member/status.h"
#include "member/users/changes.h"

struct requests {
    struct context *context;
    struct member_sessions *sessions;
    struct handover *handover;
    struct forwarder *forwarder;
    const struct pace *pace;
    struct reads *reads;
    struct backups *backups;
    struct verifier *verifier;
    struct keys *keys;
    struct user_changes *user_changes;
    const struct member_status *status;
    size_t turn;
    struct reservations reservations;
};

/* From the clients that are polled, and from peers. True if there were any. */
bool requests_take(struct requests *requests);

#endif
