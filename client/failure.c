#include "client/failure.h"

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
    case REPLY_REFUSED:
        return BATON_REFUSED;
    case REPLY_FORKED:
        return BATON_FORKED;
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
        [CAUSE_BUG] = "libbaton lost track of the request, which is a bug: close this handle",
    };
    return texts[cause];
}
