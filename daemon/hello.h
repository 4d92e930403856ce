/*
 * What two members tell each other when they meet, and whether they belong together.
 *
 * Little-endian: magic, version, sender and receiver in four bytes each, then cluster id and
 * generation in eight. Then come fields: two bytes of tag, two of length, and that much text.
 * Unknown tags are skipped. Every version begins with the same magic, version and sender.
 */
#ifndef BATON_DAEMON_HELLO_H
#define BATON_DAEMON_HELLO_H

#include "common/config.h"
#include "daemon/node/node.h"

#define HELLO_MAGIC 0x504e5442u /* "BTNP" */
#define HELLO_VERSION 1
#define HELLO_TEXT_BYTES 272 /* fits a host name with brackets and a port */

/* The tags. */
enum hello_field {
    HELLO_NAME = 0,
    HELLO_FABRIC = 1,
    HELLO_DURABILITY = 2,
    HELLO_HEARTBEAT = 3, /* in nanoseconds, as is the next. They may differ, within reason */
    HELLO_TIMEOUT = 4,
    HELLO_MEMBER = 16, /* plus the index: that member's address and port, as listed */
    HELLO_FIELDS = HELLO_MEMBER + MAX_MEMBERS,
};

#define HELLO_MAX_BYTES (32 + (HELLO_TIMEOUT + 1 + MAX_MEMBERS) * (4 + HELLO_TEXT_BYTES))

struct hello {
    uint32_t version;
    int sender;
    int receiver;
    struct node_identity identity;
    char fields[HELLO_FIELDS][HELLO_TEXT_BYTES]; /* empty where absent */
};

void hello_make(struct hello *hello, const struct config *config, int sender, int receiver,
                struct node_identity identity);

/* For a hello from hello_make(). Gives the length. */
size_t hello_encode(const struct hello *hello, uint8_t bytes[HELLO_MAX_BYTES]);

/* False for garbage. Of a hello in another version, only the version and sender are read. */
bool hello_decode(struct hello *hello, const void *bytes, size_t length);

/* On a mismatch, the error gives both values and the remedy. */
int hello_compare(const struct hello *ours, const struct hello *theirs, struct error *error);

#endif
