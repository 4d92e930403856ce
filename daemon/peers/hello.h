/*
 * What two members tell each other when they meet, and whether they belong together.
 *
 * Little-endian: magic, version, sender and receiver in four bytes each, then the cluster id
 * and whether the log has commits in eight, and the lowest and the highest feature level in four.
 * Then come fields: two bytes of tag, two of length, and that many bytes.
 * Unknown tags are skipped. Every version begins with the same magic, version and sender.
 */
#ifndef BATON_DAEMON_PEERS_HELLO_H
#define BATON_DAEMON_PEERS_HELLO_H

#include "common/config/config.h"
#include "member/member.h"

#define HELLO_MAGIC 0x504e5442u /* "BTNP" */
#define HELLO_VERSION 2         /* later releases tell theirs by the levels */
#define HELLO_TEXT_BYTES 256

/* The tags. */
enum hello_field {
    HELLO_NAME = 0,
    HELLO_FABRIC = 1,
    HELLO_DURABILITY = 2,
    HELLO_HEARTBEAT = 3, /* in nanoseconds, as is the next. They may differ, within reason */
    HELLO_TIMEOUT = 4,
    HELLO_CONFIGURATION = 5, /* the sender's list of members, encoded. Those before it are text */
};

#define HELLO_TEXTS HELLO_CONFIGURATION
#define HELLO_MAX_BYTES (40 + HELLO_TEXTS * (4 + HELLO_TEXT_BYTES) + 4 + CONFIGURATION_MAX_BYTES)

struct hello {
    uint32_t version;
    int sender;
    int receiver;
    struct identity identity;
    char fields[HELLO_TEXTS][HELLO_TEXT_BYTES]; /* empty where absent */
    struct configuration configuration;
};

void hello_make(struct hello *hello, const struct config *config, int sender, int receiver,
                struct identity identity, const struct configuration *configuration);

/* For a hello from hello_make(). Gives the length. */
size_t hello_encode(const struct hello *hello, uint8_t bytes[HELLO_MAX_BYTES]);

/* False for garbage. Of a hello in another version, only the version and sender are read. */
bool hello_decode(struct hello *hello, const void *bytes, size_t length);

/* Whether they are of one cluster, and their lists show that their logs have forked. */
bool hello_shows_fork(const struct hello *ours, const struct hello *theirs);

/* With HANDSHAKE_MISMATCH, the error gives both values and the remedy. */
enum handshake_verdict hello_compare(const struct hello *ours, const struct hello *theirs,
                                     struct error *error);

#endif
