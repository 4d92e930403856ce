/* The writing end of a grant: the fast path. */
#ifndef BATON_FABRIC_VERBS_WRITER_H
#define BATON_FABRIC_VERBS_WRITER_H

#include "fabric/fabric.h"
#include "fabric/verbs/pair.h"
#include "fabric/verbs/sizes.h"

/* For small pieces on a device that cannot take them inline: one for each place in the queue. */
struct verbs_writer_buffers {
    uint8_t copies[VERBS_WRITE_QUEUE][COPIED_PIECE_BYTES];
};

/* The counts are of work requests. They only rise, and may wrap. */
struct verbs_writer {
    struct verbs_pair pair;
    int peer;
    const struct verbs_adapter *adapter;
    struct verbs_writer_buffers *buffers;
    uint32_t buffers_key;

    bool accepted;
    struct verbs_target target;
    uint32_t posted;
    uint32_t signalled; /* up to the last request that asked for a completion */
    uint32_t done;
    uint64_t written_token; /* complete and not yet reported, or 0 */
    const char *failure;    /* not yet reported, or NULL */
    uint64_t tokens[VERBS_WRITE_QUEUE];
};

/* `pair`, bound and never used, and the fields up to `buffers_key` must be set. */
void verbs_writer_ask(const struct verbs_writer *writer, struct ticket *request);

bool verbs_writer_accept(struct verbs_writer *writer, const struct verbs_path *path,
                         const struct ticket *answer);

bool verbs_writer_write(struct verbs_writer *writer, const struct piece *pieces, size_t count,
                        uint64_t token);

void verbs_writer_complete(struct verbs_writer *writer, const struct ibv_wc *completion);

static inline bool verbs_writer_has_event(const struct verbs_writer *writer)
{
    return writer->written_token != 0 || writer->failure != NULL;
}

/* Only if it has one. */
void verbs_writer_take_event(struct verbs_writer *writer, struct fabric_event *event);

void verbs_writer_abandon(struct verbs_writer *writer);

#endif
