/* The parts that make a member's key store, and its leader's care for machines. */
#ifndef BATON_MEMBER_MACHINES_KEYS_H
#define BATON_MEMBER_MACHINES_KEYS_H

#include "member/clients/lookups.h"
#include "member/machines/carrier.h"
#include "member/machines/fence.h"
#include "member/machines/orphans.h"
#include "member/machines/saver.h"
#include "member/machines/steps.h"

struct keys {
    uint64_t due_ns; /* for keys_tend() */
    struct applier applier;
    struct commands commands;
    struct fence fence;
    struct saver saver;
    struct carrier carrier;
    struct orphans orphans;
    struct lookups lookups;
    struct machine_steps steps;
};

/* `buffers` has two write spans. False without the memory; close them even then. */
bool keys_open(struct keys *keys, struct member_sessions *sessions, const struct handover *handover,
               const struct users_gate *gate, struct repair *repair, uint8_t *buffers);
void keys_close(struct keys *keys);

/* WORK_KEYS. True if there is more to do at once. */
bool keys_tend(struct keys *keys);

/* Whether a new commit calls for that. */
static inline bool keys_await_commit(const struct keys *keys)
{
    return applier_has_work(&keys->applier) || keys->saver.is_saving ||
           carrier_is_busy(&keys->carrier) || lookups_wait(&keys->lookups);
}

#endif
