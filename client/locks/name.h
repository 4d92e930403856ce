/* A lock's name, and where its contenders' keys lie. */
#ifndef BATON_CLIENT_LOCKS_NAME_H
#define BATON_CLIENT_LOCKS_NAME_H

#include "common/wire/kv_encode.h"
#include "common/wire/request.h"

#define LOCK_KEY_BYTES (MAX_LOCK_NAME_BYTES + sizeof "/7fffffffffffffff")
#define BAD_LOCK_NAME_TEXT "a lock's name has 1 to 1024 bytes"

_Static_assert(MAX_LOCK_NAME_BYTES == 1024, "the message has the limit");

/* Empty if it is no name that a lock can have. */
static inline struct kv_span lock_name_of(const char *name)
{
    size_t length = name != NULL ? strnlen(name, MAX_LOCK_NAME_BYTES + 1) : 0;
    return length <= MAX_LOCK_NAME_BYTES ? (struct kv_span){name, length} : KV_NO_SPAN;
}

#endif
