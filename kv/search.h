/* A query in progress. It keeps no pointer into the store, so the store can change under it. */
#ifndef BATON_KV_SEARCH_H
#define BATON_KV_SEARCH_H

#include "kv/state.h"

struct watching {
    bool is_located; /* then `index` is the event at the answer's revision and step */
    uint64_t index;
    int64_t horizon;       /* events up to this revision have no previous item */
    int64_t last_revision; /* of the items so far */
};

struct contending {
    bool is_waiting;
    int64_t lowest;      /* the oldest contender's token, or zero */
    int64_t predecessor; /* the token just before the query's, or zero */
    bool is_present;     /* a key has the query's token */
    uint64_t index;      /* while it waits: the next event to look at */
};

struct judging {
    struct path path;
    struct plan plan;
};

struct kv_search {
    struct kv_query query;
    struct range range;
    struct kv_answer answer;
    bool has_begun;
    bool is_answered;
    uint8_t *output; /* room for the answer, and then what follows it */
    size_t length;
    size_t capacity;
    struct bookmark bookmark;
    struct watching watching;
    struct contending contending;
    struct judging *judging;
    uint64_t copy[]; /* of the query, and room for the range of a lock */
};

/* answer.c */

/* Gives so many more bytes of output, padded with zeroes to a multiple of eight. */
uint8_t *kv_answer_extend(struct kv_search *search, size_t length);

void kv_answer_item(struct kv_search *search, const struct version *version, uint32_t flags,
                    uint64_t *budget);
uint64_t kv_answer_item_bytes(const struct kv_search *search, const struct version *version);
bool kv_answer_is_full(const struct kv *kv, const struct kv_search *search);

/* Drops the items so far, and the scan's place. */
void kv_answer_restart(struct kv_search *search);

enum kv_progress kv_answer_error(struct kv_search *search, enum kv_code code);

/* watch.c and holder.c */

enum kv_progress kv_run_watch(struct kv *kv, struct kv_search *search, uint64_t now_ns,
                              uint64_t *budget);
enum kv_progress kv_run_holder(struct kv *kv, struct kv_search *search, uint64_t now_ns,
                               uint64_t *budget);

#endif
