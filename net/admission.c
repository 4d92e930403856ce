#include "net/admission.h"

#include <unistd.h>

#include "common/config/group.h"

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

struct applicant admission_judge(struct admission *admission, int fd, const struct sockaddr *from)
{
    struct applicant applicant = {.caller = caller_over_tcp(admission->diag, fd, from)};
    applicant.needs_lookup = !applicant.caller.privileged && applicant.caller.user != NO_USER &&
                             admission->directory->place->config.group[0] != '\0';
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
