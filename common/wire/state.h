/* What a data folder holds beside its records. storage/ keeps it; consensus/ gives it meaning. */
#ifndef BATON_COMMON_WIRE_STATE_H
#define BATON_COMMON_WIRE_STATE_H

#include "common/wire/configuration.h"
#include "common/wire/record.h"

#define RUNS_RECALLED 32

/* One run of one member. A count of zero is none. */
struct sighting {
    uint64_t count;
    uint32_t id;
    uint32_t since; /* of the seat that the member held */
};

struct runs {
    uint64_t count;
    uint32_t ids[RUNS_RECALLED]; /* by count; zero where any is to be accepted */
    struct sighting peers[MAX_MEMBERS];
};
_Static_assert(sizeof(struct runs) == 376, "a stored format");

enum store_result {
    STORE_OK,
    STORE_FULL,    /* no space. The log is as it was, and the call may be repeated */
    STORE_DAMAGED, /* a stored record is unreadable, missing, or fails its checksum */
    STORE_TRIMMED, /* what was asked for lies before the first segment */
    STORE_FAILED,  /* a write or sync failed. Every later change fails too, until reopened */
};

enum doubt {
    DOUBT_FOUND = 1 << 0, /* it has cut off a record that looked damaged, and not torn */
    DOUBT_KEPT = 1 << 1,
};

struct store_state {
    uint64_t run; /* drawn at each start, and kept beside the ring: it tells ours from any other */
    uint64_t cluster_id; /* zero until the member knows of something committed */
    uint64_t has_log;    /* the folder has held committed records, so a missing log is a lost one */
    uint64_t ceiling;    /* no promise has exceeded it */
    uint64_t promise;    /* exact, if `clean` */
    uint32_t member;
    uint32_t standing;
    uint32_t clean;     /* the last run stopped with everything synced */
    uint32_t ring_only; /* entries may have been acknowledged that only the ring held */
    uint32_t removed;   /* the member knows that its removal has committed */
    uint32_t doubts;  /* the log's end, which may have been acknowledged, was cut off as damaged */
    struct runs runs; /* its own, and the latest that it has seen of each peer */
    struct configuration configuration; /* committed or provisional; the log may have a newer one */
};

/* An opaque summary of the log (epochs, trims), which spares start-up a scan of all of it. */
struct store_history {
    const void *bytes;
    size_t length;
};

/* What store_open() found. With no log, all three points are zero and the history is empty. */
struct store_found {
    bool has_state; /* false if there is none, or if the newest one saved cannot be told */
    struct store_state state;
    bool has_log;
    /*
     * Synced records may be missing, because the files that say where the log ends are damaged
     * or gone. The log then counts as absent, and its files stay until store_restart().
     * Right after store_open(), store_error() names the file.
     */
    bool lost;
    struct log_point first;
    struct log_point mark;   /* recorded as synced: a bad record before it is damage, not a tear */
    struct log_point tail;   /* the end of the valid records that follow the mark; all synced */
    struct log_point commit; /* from store_note_commit(), as of the mark; or zeros */
    struct store_history history;   /* the latest saved, right for all before the mark */
    struct store_history producers; /* the latest saved, perhaps for another log; or empty */
};

#endif
