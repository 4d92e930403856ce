/* Serves reads of entries that lie before the log's start, from their copies (carried.h). */
#ifndef BATON_MEMBER_CLIENTS_CARRIED_READS_H
#define BATON_MEMBER_CLIENTS_CARRIED_READS_H

#include "member/clients/session.h"
#include "member/machines/carried.h"
#include "member/machines/playback.h"

#define CARRIED_MARKS 256

struct carried_mark {
    struct log_point at;
    struct carried_place place;
    uint64_t last_epoch; /* of the entry before it, or zero */
};

/* One read at a time has the playback. Marks, left on the way, spare later ones a long search. */
struct carried_reads {
    struct context *context;
    struct playback playback;
    uint64_t snapshot_id; /* of the copies that the rest is about */
    uint64_t retractions;
    struct carried_mark here;
    struct carried_mark marks[CARRIED_MARKS];
    size_t mark_count;
    uint64_t
        origin; /* of the session that has the turn, or else the lowest that may have the next */
};

/* For a valid read that has the turn. True once it has been answered with entries. */
bool carried_reads_serve(struct carried_reads *carried, struct member_session *session);

#endif
