/* Writing a peer's ring: the connections that it offers, the grant on one, and writes under it. */
#ifndef BATON_FABRIC_OFI_WRITER_H
#define BATON_FABRIC_OFI_WRITER_H

#include "fabric/fabric.h"
#include "fabric/ofi/provider.h"

/* A ring's owner keeps two open at most: the one it has just granted, and the next. */
#define OFI_OFFERS 2

struct ofi_writer_buffers {
    uint8_t copies[OFI_WRITE_QUEUE][MAX_WRITE_PIECES][COPIED_PIECE_BYTES];
};

/* The registered memory from which writes may come. */
struct ofi_sources {
    struct ofi_memory buffers;
    struct ofi_memory granted;
    struct ofi_memory feed;
};

struct ofi_flight {
    uint64_t token;
    bool complete;
};

struct ofi_writer {
    int peer;
    struct ofi_writer_buffers *buffers;
    const struct ofi_sources *sources;
    size_t pieces_per_post; /* as many as the provider takes in one operation */

    struct ofi_connection offers[OFI_OFFERS];
    uint64_t asks;
    bool asking;

    struct ofi_connection connection; /* open while a grant is held */
    struct ofi_target target;
    uint64_t posted;
    uint64_t retired; /* all before it have completed */
    struct ofi_flight flights[OFI_WRITE_QUEUE];
    uint64_t written; /* a token still to be reported, or 0 */
};

void ofi_writer_ask(struct ofi_writer *writer, struct ticket *request);
bool ofi_writer_accept(struct ofi_writer *writer, const struct ticket *answer);
void ofi_writer_abandon(struct ofi_writer *writer);

bool ofi_writer_write(struct ofi_writer *writer, const struct piece *pieces, size_t count,
                      uint64_t token);
void ofi_writer_complete(struct ofi_writer *writer, unsigned slot);

bool ofi_writer_has_event(const struct ofi_writer *writer);
void ofi_writer_take_event(struct ofi_writer *writer, struct fabric_event *event);

#endif
