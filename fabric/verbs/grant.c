#include "fabric/verbs/grant.h"

#include <string.h>

bool verbs_grant_is_request(const struct ticket *request)
{
    struct verbs_header header;
    memcpy(&header, request, sizeof header);
    return header.version == VERBS_WIRE_VERSION && header.kind == VERBS_WIRE_REQUEST;
}

bool verbs_grant_open(struct verbs_grant *grant, struct verbs_pair pair,
                      const struct verbs_path *path, const struct ibv_mr *granted,
                      const struct ticket *request, struct ticket *answer)
{
    struct verbs_ticket asked;
    memcpy(&asked, request, sizeof asked);
    verbs_grant_close(grant);
    struct verbs_end writer = {.number = asked.writer.number, .first_psn = pair.end.first_psn};
    *grant = (struct verbs_grant){VERBS_GRANT_OPEN, pair, writer};

    /* It never sends, but only a queue pair that is ready to can have its permissions changed. */
    if (verbs_pair_connect(&grant->pair, path, writer, IBV_ACCESS_REMOTE_WRITE) != 0) {
        verbs_grant_close(grant);
        return false;
    }
    struct verbs_ticket given = {
        .header = verbs_header_of(VERBS_WIRE_ANSWER),
        .writer = asked.writer,
        .owner = pair.end,
        .granted = {.address = (uintptr_t)granted->addr, .key = granted->rkey},
    };
    memcpy(answer, &given, sizeof given);
    return true;
}

/*
 * Finds the writer's next packet. A guess will not do: a device acknowledges what it takes for a
 * repeat of an earlier packet. Some devices only ever report the number that they started from.
 */
static bool find_next_packet(struct verbs_grant *grant, const struct verbs_pair *witness,
                             uint32_t witness_psn)
{
    uint32_t psn = 0;
    if (!verbs_pair_awaited(&grant->pair, &psn))
        return false;
    if (psn == grant->writer.first_psn)
        return verbs_pair_awaited(witness, &psn) && psn != witness_psn;
    grant->writer.first_psn = psn;
    return true;
}

void verbs_grant_revoke(struct verbs_grant *grant, const struct verbs_pair *witness,
                        uint32_t witness_psn)
{
    if (grant->state != VERBS_GRANT_OPEN)
        return;
    bool can_refuse =
        verbs_pair_forbid(&grant->pair) == 0 && find_next_packet(grant, witness, witness_psn);
    grant->state = can_refuse ? VERBS_GRANT_SILENT : VERBS_GRANT_OVER;
    if (!verbs_pair_drain(&grant->pair) || verbs_pair_reset(&grant->pair) != 0)
        verbs_grant_close(grant);
}

void verbs_grant_refuse(struct verbs_grant *grant, const struct verbs_path *path)
{
    if (grant->state != VERBS_GRANT_SILENT)
        return;
    grant->state = VERBS_GRANT_OVER;
    if (verbs_pair_bind(&grant->pair, &path->local) != 0 ||
        verbs_pair_listen(&grant->pair, path, grant->writer, 0) != 0)
        verbs_grant_close(grant);
}

void verbs_grant_close(struct verbs_grant *grant)
{
    verbs_pair_destroy(&grant->pair);
    grant->state = VERBS_GRANT_OVER;
}
