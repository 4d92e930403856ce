#include "client/failure.h"

#include <stdio.h>

#include "client/handle.h"
#include "common/base/text.h"

const char *baton_code_text(enum baton_code code)
{
    switch (code) {
#define CODE_TEXT(name, value, text) \
    case name:                       \
        return text;
        BATON_CODES(CODE_TEXT)
#undef CODE_TEXT
    }
    return "unrecognised code";
}

enum baton_code failure_code(struct failure failure)
{
    switch (failure.cause) {
    case CAUSE_NO_MEMBER:
        return BATON_UNREACHABLE;
    case CAUSE_NO_LEADER:
        return BATON_NO_LEADER;
    case CAUSE_FORKED:
        return BATON_FORKED;
    case CAUSE_SHUT_OUT:
        return BATON_DENIED;
    default:
        return BATON_TIMED_OUT;
    }
}

enum baton_code outcome_code(const struct operation *operation)
{
    switch (operation->outcome.status) {
    case REPLY_OK:
        return BATON_OK;
    case REPLY_RETRY:
        return operation->request.kind == REQUEST_APPEND ? BATON_NOT_APPENDED
                                                         : failure_code(operation->failure);
    case REPLY_UNKNOWN:
    case REPLY_FORGOTTEN:
        return BATON_OUTCOME_UNKNOWN;
    case REPLY_TOO_LARGE:
        return BATON_TOO_LARGE;
    case REPLY_UNAVAILABLE:
        return BATON_UNAVAILABLE;
    case REPLY_WRONG_EPOCH:
        return BATON_WRONG_EPOCH;
    case REPLY_WRONG_LAST:
        return BATON_WRONG_LAST;
    case REPLY_FENCED:
        return BATON_NOT_HOLDER;
    case REPLY_REFUSED:
        return operation->outcome.value == MACHINE_OLD_LEVEL ? BATON_OLD_MEMBERS : BATON_REFUSED;
    case REPLY_FORKED:
        return BATON_FORKED;
    case REPLY_DENIED:
        return BATON_DENIED;
    default:
        return BATON_INVALID;
    }
}

const char *cause_text(enum cause cause)
{
    static const char *const texts[] = {
        [CAUSE_NO_MEMBER] = "no member could be reached in time. Tried:",
        [CAUSE_NO_LEADER] = "found no leader in time; `baton status` says why",
        [CAUSE_NO_ANSWER] = "did not answer in time",
        [CAUSE_FROZEN] = "has stopped responding",
        [CAUSE_CLOSED] = "went away before it answered",
        [CAUSE_GARBLED] = "sent a garbled reply",
        [CAUSE_LEADER_LOST] = "lost the leader before the entry was known to be committed",
        [CAUSE_NEIGHBOUR] = "another append in the same pipeline failed",
        [CAUSE_REFUSED] = "refused the request",
        [CAUSE_CONDITION] = "found that the append's condition does not hold",
        [CAUSE_FORGOTTEN] = "could no longer tell whether the entry is in the log",
        [CAUSE_FORKED] = "cannot serve, since logs have forked; `baton status` says what to do",
        [CAUSE_SHUT_OUT] = "the members no longer let this client in. Tried:",
        [CAUSE_NEEDS_READ] = "allows this only with the role read, write or admin",
        [CAUSE_USER_GONE] = "has heard from the leader that this user has been removed",
        [CAUSE_NEEDS_WRITE] = "allows this only with the role write or admin",
        [CAUSE_NEEDS_ADMIN] = "allows this only with the role admin",
        [CAUSE_BUG] = "libbaton lost track of the request, which is a bug: close this handle",
    };
    return texts[cause];
}

enum baton_code handle_fail(struct baton *client, enum baton_code code, const char *format, ...)
{
    struct error detail;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(detail.text, sizeof detail.text, format, arguments);
    va_end(arguments);
    error_set(&client->message, "%s: %s", baton_code_text(code), detail.text);
    return code;
}

void handle_add_sockets(struct baton *client)
{
    const struct dialer *dialer = &client->dialer;
    struct error *error = &client->message;
    FOR_TRANSPORTS (transport, dialer) {
        const struct config_member *member = &transport->endpoint.places[0];
        if (!has_member(dialer->wanted, transport->link.member))
            continue;
        const char *found =
            transport->link.state == LINK_DOWN ? transport->why_down : SILENT_SOCKET_TEXT;
        if (transport->remote != NULL || transport->tried_network)
            text_append(error->text, sizeof error->text, "\n  member %d at %s, port %d: %s",
                        transport->link.member, member->address, member->port + CLIENT_PORT_OFFSET,
                        found);
        else
            text_append(error->text, sizeof error->text, "\n  %s/node-%d/%s: %s",
                        dialer->config->runtime_dir, transport->link.member, SESSION_SOCKET_NAME,
                        found);
    }
}

void handle_add_cause(struct baton *client, const char *joint, struct failure failure)
{
    struct error *message = &client->message;
    text_append(message->text, sizeof message->text, "%s", joint);
    if (failure.member != NO_MEMBER)
        text_append(message->text, sizeof message->text, "member %d ", failure.member);
    text_append(message->text, sizeof message->text, "%s", cause_text(failure.cause));
    if (failure.cause == CAUSE_NO_MEMBER || failure.cause == CAUSE_SHUT_OUT)
        handle_add_sockets(client);
}

enum baton_code handle_explain(struct baton *client, enum baton_code code, struct failure failure)
{
    error_set(&client->message, "%s", baton_code_text(code));
    handle_add_cause(client, ": ", failure);
    return code;
}

enum baton_code handle_explain_doubt(struct baton *client, const struct operation *operation)
{
    handle_explain(client, BATON_OUTCOME_UNKNOWN, operation->doubt);
    if (operation->failure.cause != operation->doubt.cause)
        handle_add_cause(client, "; then ", operation->failure);
    return BATON_OUTCOME_UNKNOWN;
}
