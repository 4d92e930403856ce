/* Which keys a member offers its peers, and which of a caller's it takes. */
#ifndef BATON_DAEMON_PEERS_KEYS_H
#define BATON_DAEMON_PEERS_KEYS_H

#include "net/handshake.h"
#include "net/keyring.h"

void peer_keys_offer(struct handshake *handshake, const struct keyring *keyring);

/* Accepts with the newest key that both have. False if there is none. */
bool peer_keys_accept(struct handshake *handshake, struct net_socket *socket,
                      const struct keyring *keyring);

/* Whether the key that was chosen has not been retired since. */
bool peer_keys_still_take(const struct handshake *handshake, const struct keyring *keyring);

/* Why none was accepted, in words that suit both ends. */
void peer_keys_explain(const struct handshake *handshake, const struct keyring *keyring,
                       bool has_secret_file, struct error *error);

#endif
