/* What the host tells or asks of a member between its steps. Each goes to one part. */
#include "member/parts.h"

void member_job_done(struct member *member, struct disk_job *job)
{
    disk_finish(&member->disk, job);
}

void member_link_lost(struct member *member, int peer)
{
    peer_on_closed(&member->peers, peer);
}

struct identity member_identity(const struct member *member)
{
    return replica_identity(member->context.replica);
}

const struct configuration *member_configuration(const struct member *member)
{
    return &member->members.shown;
}

void member_hear_of(struct member *member, struct identity peer,
                    const struct configuration *configuration)
{
    members_hear_of(&member->members, peer, configuration);
}

void member_hear_refusal(struct member *member, int peer, bool is_fork, const char *why)
{
    status_note_refusal(&member->status, peer, is_fork, why);
    context_ready(&member->context, WORK_ROLE);
}

struct member_session *member_attach(struct member *member, struct session_page *page,
                                     uint8_t *queues, uint64_t queue_bytes, struct rights rights,
                                     void *client)
{
    struct member_session *session =
        session_open(&member->sessions, page, queues, queue_bytes, client);
    if (session != NULL)
        session_set_rights(session, rights);
    return session;
}

void member_secret_agreed(struct member *member)
{
    replica_secret_agreed(member->context.replica);
    context_ready(&member->context, WORK_ROLE);
}

void member_detach(struct member_session *session)
{
    session_close(session);
}

void member_mark_shared(struct member_session *session)
{
    session->is_shared = session->names_users = true;
}

void member_doorbell(struct member_session *session)
{
    session_on_doorbell(session);
}

bool member_polls(const struct member_session *session)
{
    return session_is_in(session, SESSIONS_POLLED);
}

bool member_awaits_commit(const struct member *member)
{
    return member->sessions.sets[SESSIONS_PENDING].count > 0;
}

bool member_expects_lull(const struct member *member)
{
    const struct member_session *sender = member->sessions.latest_sender;
    return member->context.settings.durable && sender != NULL && sender->is_shared &&
           member->context.now_ns - sender->heard_ns < member->context.settings.timeout_ns;
}

void member_stop(struct member *member)
{
    stop_begin(&member->stop);
}

enum member_life member_life(const struct member *member)
{
    return member->context.life;
}

const char *member_failure(const struct member *member)
{
    return member->context.failure.text;
}

void member_end_lease(struct member *member, int64_t lease)
{
    orphans_add(&member->keys.orphans, lease);
}
