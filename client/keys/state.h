/* The part of a handle that serves lookups. Its buffers are allocated by the first. */
#ifndef BATON_CLIENT_KEYS_STATE_H
#define BATON_CLIENT_KEYS_STATE_H

#include "common/wire/request.h"

enum lookup_stage {
    LOOKUP_IDLE,
    LOOKUP_UNSYNCED, /* it needs terms from the leader */
    LOOKUP_SYNCING,
    LOOKUP_ASKING,
};

struct lookup_state {
    enum lookup_stage stage;
    struct request request;
    struct lookup_terms *terms; /* the request's payload: any query follows them */
    void *answer;
    bool has_own_terms;
    uint64_t give_up_ns;
};

#endif
