/* Roles, and the one table of what each may ask for, on any port. */
#ifndef BATON_COMMON_WIRE_ACCESS_H
#define BATON_COMMON_WIRE_ACCESS_H

#include "common/wire/request.h"

/* Each may do all that those before it may. The numbers are stored. */
enum user_role {
    USER_NOBODY = 0,
    USER_READ = 1,
    USER_WRITE = 2,
    USER_ADMIN = 3,
};

/* What a client has been let in as. */
struct rights {
    uint8_t role;
    uint8_t user;  /* the number of a named one, or zero */
    uint16_t mark; /* tells it from an earlier user with that number. Zero: nobody checks */
};

#define ADMIN_RIGHTS ((struct rights){.role = USER_ADMIN})

/* The least role that may ask for that, or USER_NOBODY if none may. It looks at no payload. */
enum user_role access_needed(const struct request *request);

static inline bool access_allows(struct rights rights, const struct request *request)
{
    enum user_role needed = access_needed(request);
    return needed != USER_NOBODY && rights.role >= needed;
}

/* "read", "write" or "admin"; and "none" for any other number. */
const char *user_role_name(unsigned role);

#endif
