/* Reads records for a peer that mends its log. */
#ifndef BATON_MEMBER_DISK_LEND_H
#define BATON_MEMBER_DISK_LEND_H

#include "member/disk/reader.h"

struct lender {
    struct context *context;
    struct log_reader reader;
    int borrower;
    uint64_t offset;
};

void lender_receive(struct lender *lender, int peer, const void *bytes, size_t length);
void lender_read_done(void *owner, struct log_reader *reader);

#endif
