#include "net/admission.h"

#include <unistd.h>

#include "common/config/group.h"

#define UNLISTED_ERROR                                                                            \
    "DENIED without a secret_file, only members and the addresses in the hosts file may connect " \
    "from other hosts"
#define USER_ERROR \
    "DENIED on this host, only batond's user, root and the hosts file's group may connect"
#define GONE_ERROR                                                                                 \
    "DENIED this connection comes from this host, but its user cannot be told: it must stay open " \
    "until the first reply"

void admission_open(struct admission *admission, struct directory *directory, int listener)
{
    *admission = (struct admission){.directory = directory, .diag = socket_owner_open(listener)};
    TAILQ_INIT(&admission->waiting);
}

void admission_close(struct admission *admission)
{
    if (admission->diag >= 0)
        close(admission->diag);
}

static const char *objection_without_secret(struct admission *admission,
                                            const struct caller *caller)
{
    const struct sockaddr *from = (const struct sockaddr *)&caller->address;
    if (caller->user != NO_USER)
        return USER_ERROR;
    if (!directory_admits(admission->directory, from))
        return UNLISTED_ERROR;
    /* Or any user here could send commands, close, and pass for a member's host. */
    return address_may_be_own(from) ? GONE_ERROR : NULL;
}

static void decide(struct admission *admission, struct applicant *applicant)
{
    bool privileged = applicant->caller.privileged;
    applicant->stranger = !privileged && (applicant->needs_lookup ||
                                          secret_is_set(&admission->directory->place->secret));
    if (!privileged && !applicant->stranger)
        applicant->objection = objection_without_secret(admission, &applicant->caller);
}

struct applicant admission_judge(struct admission *admission, int fd, const struct sockaddr *from)
{
    struct applicant applicant = {.caller = caller_over_tcp(admission->diag, fd, from)};
    applicant.needs_lookup = !applicant.caller.privileged && applicant.caller.user != NO_USER &&
                             admission->directory->place->config.group[0] != '\0';
    decide(admission, &applicant);
    return applicant;
}

static void look_up(uv_work_t *work)
{
    struct admission *admission = work->data;
    admission->in_group =
        group_has_user(admission->directory->place->config.group, admission->user);
}

static void begin_lookup(struct admission *admission);

static void on_looked_up(uv_work_t *work, int status)
{
    (void)status;
    struct admission *admission = work->data;
    struct applicant *next = TAILQ_FIRST(&admission->waiting);
    while (next != NULL) {
        struct applicant *applicant = next;
        void *context = applicant->context;
        next = TAILQ_NEXT(applicant, siblings);
        if (applicant->caller.user != admission->user)
            continue;
        admission_withdraw(admission, applicant);
        applicant->needs_lookup = false;
        applicant->caller.privileged = admission->in_group;
        decide(admission, applicant);
        applicant->looked_up(context);
    }
    admission->looking = false;
    begin_lookup(admission);
}

static void begin_lookup(struct admission *admission)
{
    if (admission->looking || TAILQ_EMPTY(&admission->waiting))
        return;
    admission->looking = true;
    admission->user = TAILQ_FIRST(&admission->waiting)->caller.user;
    admission->lookup.data = admission;
    uv_queue_work(admission->directory->loop, &admission->lookup, look_up, on_looked_up);
}

void admission_look_up(struct admission *admission, struct applicant *applicant,
                       void (*looked_up)(void *context), void *context)
{
    applicant->looked_up = looked_up;
    applicant->context = context;
    TAILQ_INSERT_TAIL(&admission->waiting, applicant, siblings);
    begin_lookup(admission);
}

void admission_withdraw(struct admission *admission, struct applicant *applicant)
{
    if (applicant->context != NULL)
        TAILQ_REMOVE(&admission->waiting, applicant, siblings);
    applicant->context = NULL;
}
