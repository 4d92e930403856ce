/*
 * The ring owner's end of a grant: the one queue pair that allows remote writes.
 *
 * Dropping that permission is not enough to revoke. A device that has already checked a packet, or
 * the first packet of a long write, may still place it. So the pair is drained and reset. But a
 * queue pair in reset is silent, and leaves the old writer retrying for seconds. So it is then
 * connected once more, without the permission and at the packet where it stopped, to refuse that
 * writer.
 */
#ifndef BATON_FABRIC_VERBS_GRANT_H
#define BATON_FABRIC_VERBS_GRANT_H

#include "fabric/verbs/pair.h"

enum verbs_grant_state {
    VERBS_GRANT_OVER,
    VERBS_GRANT_OPEN,
    VERBS_GRANT_SILENT, /* revoked, and waiting for verbs_grant_refuse() */
};

struct verbs_grant {
    enum verbs_grant_state state;
    struct verbs_pair pair;
    struct verbs_end writer;
};

/* Ends any earlier grant in `grant`, and takes over `pair`, which is bound and never used. */
bool verbs_grant_open(struct verbs_grant *grant, struct verbs_pair pair,
                      const struct verbs_path *path, const struct ibv_mr *granted,
                      struct verbs_end asker, struct ticket *answer);

/*
 * On return nothing more lands. `reference` is another queue pair that has taken packets since
 * `reference_psn`, and shows whether this device reports its progress.
 */
void verbs_grant_revoke(struct verbs_grant *grant, const struct verbs_pair *reference,
                        uint32_t reference_psn);

/* On RoCE this may block for a second if the peer's host is gone, to find its Ethernet address. */
void verbs_grant_refuse(struct verbs_grant *grant, const struct verbs_path *path);

/* Revokes too. */
void verbs_grant_close(struct verbs_grant *grant);

#endif
