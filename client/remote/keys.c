#include "client/remote/keys.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/config/group.h"
#include "net/caller.h"
#include "net/keyring.h"

int identification_take(struct identification *identification, const char *user,
                        const char *password, struct error *error)
{
    *identification = (struct identification){0};
    user = user != NULL ? user : secure_getenv("BATON_USER");
    if (user == NULL || user[0] == '\0')
        return 0;
    if (!user_name_is_valid(user, strlen(user)))
        return error_set(error, "a user's name has 1 to %d letters, digits and \".-_@\"",
                         USER_NAME_BYTES - 1);
    password = password != NULL ? password : secure_getenv("BATON_PASSWORD");
    size_t length = password != NULL ? strlen(password) : 0;
    secret_trim(&password, &length);
    if (length == 0)
        return error_set(error, "the user '%s' needs a password: set $BATON_PASSWORD", user);
    if (length >= sizeof identification->password)
        return error_set(error, "that password is longer than any that `baton user add` gives");
    memcpy(identification->user, user, strlen(user));
    memcpy(identification->password, password, length);
    return 0;
}

static bool is_root_or_self(uid_t user)
{
    return user == 0 || user == geteuid();
}

bool keys_trust_owner(const struct config *config, uid_t owner)
{
    return is_root_or_self(owner) || (geteuid() == 0 && !config->runtime_dir_is_shared);
}

/* In a shared place, another user could have left a key for a member of its own making. */
static bool is_members_file(const struct config *config, const char *path)
{
    struct stat found;
    gid_t group = NO_GROUP;
    struct error ignored;
    return stat(path, &found) == 0 &&
           (keys_trust_owner(config, found.st_uid) ||
            (group_find(config->group, &group, &ignored) == 0 && group == found.st_gid));
}

static int offer_file(struct handshake *handshake, const char *path, struct error *error)
{
    struct keyring keyring;
    if (keyring_load(&keyring, "the secret_file", path, error) != 0)
        return -1;
    struct keyring keys = keyring_for_clients(&keyring);
    /* The last place is for having none. */
    for (size_t i = 0; i < keys.count && handshake->offer.key_count + 1 < HANDSHAKE_KEYS; i++)
        handshake_add_key(handshake, &keys.keys[i].secret);
    keyring_forget(&keyring);
    keyring_forget(&keys);
    return 0;
}

static bool offer_members_file(struct handshake *handshake, const struct config *config,
                               const char *folder, int member, const char *name)
{
    char path[PATH_MAX];
    struct error ignored;
    return config_node_path(path, folder, member, name, &ignored) == 0 &&
           is_members_file(config, path) && offer_file(handshake, path, &ignored) == 0;
}

int keys_offer(struct handshake *handshake, const struct config *config,
               const struct identification *identification, struct error *error)
{
    if (identification->user[0] != '\0') {
        const char *password = identification->password;
        struct password_hashes hashes = password_hash(password, strlen(password));
        memcpy(handshake->offer.user, identification->user, sizeof identification->user);
        handshake_add_key(handshake, &hashes.tls_key);
        return 0;
    }
    int result =
        config->secret_file[0] != '\0' ? offer_file(handshake, config->secret_file, error) : 0;
    /* A reboot empties the runtime folder, and the member may not have run since. */
    for (int member = 0; member < MAX_MEMBERS; member++) {
        if (!offer_members_file(handshake, config, config->runtime_dir, member,
                                CLIENT_KEYRING_NAME))
            (void)offer_members_file(handshake, config, config->data_dir, member, KEYRING_NAME);
    }
    handshake_add_key(handshake, &(struct secret){0});
    return result;
}

/* Any user can take a port, so here root trusts no more than others do. */
bool keys_can_do_without(const struct config *config, const struct net_socket *socket)
{
    uid_t user = socket_owner_of(socket->fd);
    return user != NO_USER && (is_root_or_self(user) || group_has_user(config->group, user));
}
