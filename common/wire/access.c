#include "common/wire/access.h"

static enum user_role needed_for_machine(uint64_t step)
{
    if (step == MACHINE_SYNC)
        return USER_READ;
    return step == MACHINE_DROP ? USER_ADMIN : USER_WRITE; /* a drop lets the log be trimmed */
}

/* It has no default, so that the compiler names a kind that is left out. */
enum user_role access_needed(const struct request *request)
{
    switch ((enum request_kind)request->kind) {
    case REQUEST_STATUS:
        return USER_READ;
    case REQUEST_READ: /* trimmed entries are for machines, which are writers */
        return (request->flags & REQUEST_HELD) != 0 ? USER_WRITE : USER_READ;
    case REQUEST_BARRIER:
        return request->barrier.question == BARRIER_RESERVE ? USER_WRITE : USER_READ;
    case REQUEST_KEYS:
        return request->keys.question == KEYS_RENEW ? USER_WRITE : USER_READ;
    case REQUEST_LOOKUP:
        return request->lookup.subject == LOOKUP_USERS ? USER_ADMIN : USER_READ;
    case REQUEST_MACHINE:
        return needed_for_machine(request->machine.step);
    case REQUEST_APPEND:
    case REQUEST_COMMAND:
        return USER_WRITE;
    case REQUEST_TRANSFER:
    case REQUEST_TRIM:
    case REQUEST_ADD_MEMBER:
    case REQUEST_REMOVE_MEMBER:
    case REQUEST_USER:
    case REQUEST_VERIFY:
    case REQUEST_RECOVER:
    case REQUEST_FAULT:
    case REQUEST_SECRET:
        return USER_ADMIN;
    case REQUEST_BACKUP: /* a whole one has trimmed entries, and the users' hashes */
        return request->backup.snapshot_id != 0 ? USER_WRITE : USER_ADMIN;
    }
    return USER_NOBODY;
}

const char *user_role_name(unsigned role)
{
    static const char *const names[] = {[USER_NOBODY] = "none",
                                        [USER_READ] = "read",
                                        [USER_WRITE] = "write",
                                        [USER_ADMIN] = "admin"};
    return names[role <= USER_ADMIN ? role : USER_NOBODY];
}
