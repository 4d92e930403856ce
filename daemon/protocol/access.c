#include "daemon/protocol/access.h"

#include <stdlib.h>

#include "ports/gate.h"

static struct users unknown;

static void discard(struct users *users)
{
    if (users != &unknown)
        free(users);
}

/* Without memory for the copy, no user is let in. */
void access_show_users(struct shared_access *access, const struct users *users)
{
    struct users *copy = users != NULL ? malloc(sizeof *copy) : NULL;
    if (copy != NULL)
        memcpy(copy, users, users_bytes(users));
    discard(atomic_exchange(&access->users, copy != NULL ? copy : &unknown));
}

void access_pass_users(struct shared_access *access)
{
    struct users *users = atomic_exchange(&access->users, NULL);
    if (users != NULL)
        gate_show_users(users != &unknown ? users : NULL);
    discard(users);
}

void access_invite(struct mailbox *outbox, int member, const struct seat *seat)
{
    struct mail mail = {.kind = MAIL_INVITE, .peer = member, .length = sizeof *seat, .bytes = seat};
    (void)mailbox_post(outbox, &mail); /* the newcomer's log then says to ask again */
}

enum reply_status access_tend_secret(struct shared_access *access, struct mailbox *outbox,
                                     struct secret_body order, uint64_t *value)
{
    struct secret_state state = atomic_load(&access->secret);
    struct rotation_order rotation = {state.generation + 1, order.ends_sessions};
    struct mail mail = {.kind = MAIL_ROTATE, .length = sizeof rotation, .bytes = &rotation};
    *value = state.awaited;
    if (state.awaited != 0 || state.generation == 0 ||
        (order.rotate != 0 && !mailbox_post(outbox, &mail)))
        return REPLY_UNAVAILABLE;
    *value = order.rotate != 0 ? rotation.generation : state.generation;
    return REPLY_OK;
}

bool access_take_mail(struct agreement *agreement, const struct mail *mail)
{
    struct seat seat;
    struct rotation_order rotation;
    if (mail->kind == MAIL_INVITE) {
        memcpy(&seat, mail->bytes, sizeof seat);
        agreement_invite(agreement, mail->peer, &seat);
    } else if (mail->kind == MAIL_ROTATE) {
        memcpy(&rotation, mail->bytes, sizeof rotation);
        agreement_rotate(agreement, rotation.generation, rotation.ends_sessions != 0);
    }
    return mail->kind == MAIL_INVITE || mail->kind == MAIL_ROTATE;
}
