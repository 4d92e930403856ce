/* Both read the segments up to the log's stored point, through a buffer of one write span. */
#ifndef BATON_MEMBER_REPLAY_H
#define BATON_MEMBER_REPLAY_H

#include "consensus/log.h"
#include "storage/store.h"

/* The saved history is good up to the mark. The records from there on give the rest. */
int replay_history(struct log *log, struct store *store, uint8_t *buffer, struct error *error);

/*
 * Goes on from the saved table if that belongs to this log, and else starts near its end.
 * Gives the point from which it read. May raise the stored point to where the table was saved.
 */
struct log_point replay_producers(struct log *log, struct store *store, uint8_t *buffer);

#endif
