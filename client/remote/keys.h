/* What a handle has to show a member over the network. */
#ifndef BATON_CLIENT_REMOTE_KEYS_H
#define BATON_CLIENT_REMOTE_KEYS_H

#include "common/config/config.h"
#include "common/wire/network.h"
#include "net/handshake.h"

/* All zeros for a handle with no user. */
struct identification {
    char user[USER_NAME_BYTES];
    char password[NETWORK_PASSWORD_BYTES];
};

/* Each may be NULL, and then comes from the environment. */
int identification_take(struct identification *identification, const char *user,
                        const char *password, struct error *error);

/*
 * Adds the user's key; or else those that this host's members have left for its admins, that of
 * secret_file, and none. The files are read anew each time, so a new secret needs no restart.
 * Failure only says that secret_file is left out.
 */
int keys_offer(struct handshake *handshake, const struct config *config,
               const struct identification *identification, struct error *error);

/* With no key, a member is known only by being on this host, as the user that it should be. */
bool keys_can_do_without(const struct config *config, const struct net_socket *socket);

/*
 * Whether a socket or file in a member's folders can be a member's, whatever its group. Root talks
 * to any user's daemon in folders that the hosts file chose.
 */
bool keys_trust_owner(const struct config *config, uid_t owner);

#endif
