/* What a replica of an application's machine is made of. */
#ifndef BATON_CLIENT_MACHINE_MACHINE_H
#define BATON_CLIENT_MACHINE_MACHINE_H

#include "client/machine/snapshots.h"
#include "client/reader.h"

struct baton_machine {
    struct baton_machine_options application;
    char name[MACHINE_NAME_BYTES];
    struct baton_options options; /* for further handles */
    char *user;                   /* with the next: the strings in those, or NULL */
    char *password;
    struct baton *client; /* for proposals and lookups. Its message is the replica's */
    struct baton_reader *reader;
    struct machine registered; /* as of the latest lookup */
    uint64_t restored_id;      /* of the snapshot that the reader started from, or zero */

    bool is_open;
    bool is_in_call;    /* so that a callback cannot make another */
    bool fell_behind;   /* the reader's next entry is gone */
    bool needs_restore; /* the state is good for nothing until then */
    enum baton_code final_code;
    struct error final_message;

    uint64_t tended_ns;   /* when it was last found caught up */
    uint64_t backlog_end; /* unless zero, how far its member was when it came back */
    struct snapshots snapshots;
    struct baton_machine_status status;
    int epoll;                            /* or -1 */
    bool is_applied[BATON_MAX_IN_FLIGHT]; /* of the uncollected proposals, by sequence */
};

/* Begins a public call. On BATON_OK it must end through machine_leave(). */
static inline enum baton_code machine_enter(struct baton_machine *machine)
{
    if (machine == NULL || !machine->is_open)
        return BATON_INVALID;
    if (machine->is_in_call)
        return handle_fail(machine->client, BATON_INVALID, "a callback must not call its replica");
    machine->is_in_call = true;
    return BATON_OK;
}

static inline enum baton_code machine_leave(struct baton_machine *machine, enum baton_code code)
{
    machine->is_in_call = false;
    return code;
}

#endif
