/* What a handle is made of, and what the public calls share. */
#ifndef BATON_CLIENT_HANDLE_H
#define BATON_CLIENT_HANDLE_H

#include <baton.h>

#include "client/dialer.h"
#include "client/failure.h"
#include "client/keys/state.h"
#include "common/base/spin.h"
#include "session/session.h"

struct status_view {
    struct status_report report;
    struct baton_status status;
    struct baton_member members[MAX_MEMBERS];
    const struct baton_member *member_list[MAX_MEMBERS];
};

struct verification_view {
    struct verify_report report;
    struct baton_verification verification;
    struct baton_verdict members[MAX_MEMBERS];
    const struct baton_verdict *member_list[MAX_MEMBERS];
};

/* A blocking call needs one more than those that are submitted. */
#define HANDLE_OPERATIONS (BATON_MAX_IN_FLIGHT + 1)

struct baton {
    struct session session;
    struct operation *operations; /* taken in turn */
    struct baton_receipt receipt;
    bool open;           /* false if baton_open() failed */
    bool watching;       /* it is a watcher's, and can be open with no member */
    bool reading;        /* it is a reader's, which maps its members' rings */
    bool awaits_entries; /* which are not known to exist yet */
    bool is_operators;
    uint8_t machine; /* to which its appends are proposals, or zero */
    uint64_t machine_id;
    bool spins;
    struct spin spin;
    uint8_t *batch; /* where one is put together; NULL until the first */
    struct dialer dialer;
    struct lookup_state lookup;
    struct keys_state keys;
    struct status_view view;
    struct verification_view verdicts;
    struct machines_view *machines; /* NULL until the first list */
    struct baton_holder holder;
    struct error message;
    struct config config;
};

/* Opens a zeroed handle, which handle_close() undoes even after a failure. */
enum baton_code handle_open(struct baton *client, const struct baton_options *options);
void handle_close(struct baton *client);

/*
 * Copies the caller's option struct, which may be NULL, older or newer, over our zeroed one.
 * False if its size is unset, or if it uses a field that this version lacks.
 */
bool copy_options(void *ours, size_t our_size, const void *theirs);

static inline bool handle_is_open(const struct baton *client)
{
    return client != NULL && client->open;
}

/* The operation to submit next, which is free even while the pipeline is full. */
static inline struct operation *handle_prepare(struct baton *client, struct request request,
                                               const void *payload)
{
    struct operation *operation =
        &client->operations[client->session.pipeline.submitted % HANDLE_OPERATIONS];
    operation->request = request;
    operation->payload = payload;
    operation->context = NULL;
    operation->entries = 1;
    operation->needs_no_leader = request_makes_room(&request);
    return operation;
}

static inline uint64_t time_left(uint64_t until_ns, uint64_t now_ns)
{
    return until_ns > now_ns ? until_ns - now_ns : 0;
}

#endif
