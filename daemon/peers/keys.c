#include "daemon/peers/keys.h"

#define SAME_FILE "set secret_file on every host, to copies of one file"

static struct secret peers_key(const struct key *key)
{
    return secret_is_set(&key->secret) ? secret_derive(&key->secret, "baton: members")
                                       : key->secret;
}

void peer_keys_offer(struct handshake *handshake, const struct keyring *keyring)
{
    for (size_t i = 0; i < keyring->count; i++) {
        struct secret key = peers_key(&keyring->keys[i]);
        handshake_add_key(handshake, &key);
    }
}

bool peer_keys_accept(struct handshake *handshake, struct net_socket *socket,
                      const struct keyring *keyring)
{
    for (size_t i = 0; i < keyring->count; i++) {
        struct secret key = peers_key(&keyring->keys[i]);
        if (handshake_offers(handshake, &key)) {
            handshake_accept(handshake, socket, &key);
            return true;
        }
    }
    return false;
}

bool peer_keys_still_take(const struct handshake *handshake, const struct keyring *keyring)
{
    for (size_t i = 0; i < keyring->count; i++) {
        struct secret key = peers_key(&keyring->keys[i]);
        if (secret_id(&key) == handshake->key_id)
            return true;
    }
    return false;
}

void peer_keys_explain(const struct handshake *handshake, const struct keyring *keyring,
                       bool has_secret_file, struct error *error)
{
    int caller = handshake->offer.sender;
    int listener = handshake->offer.receiver;
    bool caller_lacks = handshake_offers(handshake, &(struct secret){0});
    if (!caller_lacks && !keyring_is_open(keyring)) {
        error_set(error,
                  "members %d and %d have different secrets. If one data folder is from another "
                  "cluster, stop that member and move its folder away; else %s",
                  caller, listener,
                  has_secret_file ? SAME_FILE ", with the newest secret"
                                  : "copy the file named " KEYRING_NAME " from a sound member's "
                                    "data folder into the other's, and restart that one");
        return;
    }
    error_set(error, "member %d has a secret, but member %d has none; %s",
              caller_lacks ? listener : caller, caller_lacks ? caller : listener,
              has_secret_file ? SAME_FILE
                              : "for a new or wiped host, run `baton member add` with its address, "
                                "even if it is listed, or copy the file named " KEYRING_NAME
                                " from another member's data folder into its own and restart it. "
                                "If one of them sets secret_file, all must");
}
