/*
 * How a member's peers and libbaton secure a connection, with no certificates.
 *
 *     caller                 listener
 *     offer          ->                    the ids of the keys that the caller has
 *                    <-      "+N\r\n"      the one to use; or "-DENIED why\r\n", or "-ERR why\r\n"
 *     TLS 1.3       <->                    under that key
 *
 * Nothing before TLS is believed: whoever alters it can only make the two fail, or take a key that
 * both would take anyway. A caller without a key gets nothing to test guesses against.
 */
#ifndef BATON_NET_HANDSHAKE_H
#define BATON_NET_HANDSHAKE_H

#include "common/wire/users.h"
#include "net/socket.h"

#define HANDSHAKE_KEYS 10
#define HANDSHAKE_VERSION 3
#define PEER_OPENING "BTNP"
#define CLIENT_OPENING "BTNN"

/* Every version begins with the same two fields. */
struct handshake_offer {
    char opening[4];
    uint32_t version;
    uint8_t sender; /* a peer's index */
    uint8_t receiver;
    uint8_t key_count;
    uint8_t reserved[5];
    char user[USER_NAME_BYTES]; /* empty unless the one key is that user's */
    uint64_t key_ids[HANDSHAKE_KEYS];
};

enum handshake_stage {
    HANDSHAKE_TO_OFFER,
    HANDSHAKE_AWAITS_OFFER,
    HANDSHAKE_AWAITS_CHOICE,
    HANDSHAKE_OFFERED, /* the listener's owner must accept or refuse */
    HANDSHAKE_IN_TLS,
    HANDSHAKE_SECURE,
    HANDSHAKE_DENIED, /* for access, so trying again will not help. See `why`, as for the rest */
    HANDSHAKE_FAILED,
    HANDSHAKE_FOREIGN, /* the other end speaks another protocol */
    HANDSHAKE_ENDED,   /* it has hung up */
};

struct handshake {
    enum handshake_stage stage;
    struct handshake_offer offer;
    struct secret keys[HANDSHAKE_KEYS]; /* a caller's, until one is chosen */
    uint64_t key_id;                    /* of that one */
    bool is_keyless;                    /* it is the empty one, and proves nothing */
    char opening[4];
    size_t have; /* of the offer, or of the answer */
    char why[512];
};

void handshake_call(struct handshake *handshake, const char *opening, int sender, int receiver);

/* In order of preference. Repeats, and any for which there is no room, are left out. */
void handshake_add_key(struct handshake *handshake, const struct secret *key);

void handshake_listen(struct handshake *handshake, const char *opening);

/* Call it when the socket has connected, and whenever it is readable. It never awaits room. */
enum handshake_stage handshake_advance(struct handshake *handshake, struct net_socket *socket);

bool handshake_offers(const struct handshake *handshake, const struct secret *key);

/* For a key that is offered. */
void handshake_accept(struct handshake *handshake, struct net_socket *socket,
                      const struct secret *key);
void handshake_refuse(struct net_socket *socket, bool denies, const char *why);

void handshake_forget(struct handshake *handshake);

#endif
