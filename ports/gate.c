#include "ports/gate.h"

#include <string.h>

#include "ports/audit.h"
#include "ports/failed_logins.h"

static struct {
    const struct keyring *keyring;
    struct users users;
    bool knows_users;
    LIST_HEAD(, login) logins;
    size_t held[MAX_USERS + 1][LOGIN_KINDS]; /* by a user's number */
    int64_t certificate_expiry_s;
} gate;

void gate_open(const struct keyring *keyring)
{
    gate.keyring = keyring;
}

const struct users *gate_users(void)
{
    return gate.knows_users ? &gate.users : NULL;
}

void gate_log_out(struct login *login)
{
    if (!login->is_listed)
        return;
    login->is_listed = false;
    LIST_REMOVE(login, siblings);
    gate.held[login->caller->login.user][login->kind]--;
}

static void enter(struct login *login, const void *credential)
{
    memcpy(&login->credential, credential, sizeof login->credential);
    login->is_listed = true;
    LIST_INSERT_HEAD(&gate.logins, login, siblings);
    gate.held[login->caller->login.user][login->kind]++;
}

/* `objection` gives the reason to end a login, or NULL. */
static void revoke_all(const char *(*objection)(const struct login *login))
{
    struct login *next = LIST_FIRST(&gate.logins);
    while (next != NULL) {
        struct login *login = next;
        next = LIST_NEXT(login, siblings);
        const char *why = objection(login);
        if (why == NULL)
            continue;
        gate_log_out(login);
        audit_revocation(login->caller, why);
        login->revoked(login->owner, why);
    }
}

/* One that was removed and added again has another password. */
static const char *objection_to_user(const struct login *login)
{
    if (login->caller->login.user == 0)
        return NULL;
    if (!gate.knows_users)
        return "this member is behind with the list of users";
    const struct user *user = users_find(&gate.users, login->caller->name);
    bool is_same = user != NULL &&
                   memcmp(user->hashes.verifier, &login->credential, sizeof login->credential) == 0;
    return is_same ? NULL : "its user has been removed";
}

void gate_show_users(const struct users *users)
{
    gate.knows_users = users != NULL;
    if (users != NULL)
        memcpy(&gate.users, users, users_bytes(users));
    revoke_all(objection_to_user);
}

static bool is_clients_key(const struct secret *key)
{
    struct keyring keys = keyring_for_clients(gate.keyring);
    bool has_it = keyring_find(&keys, key) != NULL;
    keyring_forget(&keys);
    return has_it;
}

static const char *objection_to_key(const struct login *login)
{
    return login->caller->login.user != 0 || is_clients_key(&login->credential)
               ? NULL
               : "its secret has been retired";
}

void gate_review_secret(void)
{
    if (gate.keyring->count == 1 && (gate.keyring->keys[0].flags & KEY_ENDS_SESSIONS) != 0)
        revoke_all(objection_to_key);
}

bool gate_admit_by_secret(struct login *login, const struct secret *key)
{
    if (!is_clients_key(key))
        return false;
    login->caller->has_secret = true;
    enter(login, key);
    return true;
}

void gate_refuse(struct login *login, const char *why)
{
    login->pause_ms = failed_logins_add(login->caller, why);
}

static const struct user *find_user(struct credentials credentials)
{
    char name[USER_NAME_BYTES] = "";
    if (!user_name_is_valid(credentials.name, credentials.name_length))
        return NULL;
    memcpy(name, credentials.name, credentials.name_length);
    return users_find(&gate.users, name);
}

/* A name that is no user's stays out of the log, since it may be a password in the wrong place. */
static const struct user *authenticate(struct login *login, struct credentials credentials)
{
    static const struct user nobody;
    const struct user *user = find_user(credentials);
    bool matches = credentials.password == NULL ||
                   password_matches(&(user != NULL ? user : &nobody)->hashes, credentials.password,
                                    credentials.password_length);
    if (user != NULL && matches)
        return user;
    struct error why;
    if (user != NULL)
        error_set(&why, "a wrong password for the user '%s'", user->name);
    else
        error_set(&why, credentials.password != NULL ? "there is no such user"
                                                     : "its certificate names no user");
    gate_refuse(login, why.text);
    return NULL;
}

enum login_result gate_log_in(struct login *login, struct credentials credentials,
                              size_t free_places)
{
    if (!gate.knows_users)
        return LOGIN_EARLY;
    const struct user *user = authenticate(login, credentials);
    if (user == NULL)
        return LOGIN_WRONG;
    struct caller *caller = login->caller;
    bool has_place = login->is_listed && caller->login.user == user->number;
    if (!has_place && gate.held[user->number][login->kind] >= free_places)
        return LOGIN_CROWDED;
    gate_log_out(login);
    caller->login = user_rights(user);
    memcpy(caller->name, user->name, sizeof caller->name);
    enter(login, user->hashes.verifier);
    return LOGIN_OK;
}

bool gate_allows(const struct caller *caller, const struct request *request)
{
    if (access_allows(caller_rights(caller), request))
        return true;
    audit_denial(caller, request);
    return false;
}

void gate_show_certificate(int64_t expiry_s)
{
    gate.certificate_expiry_s = expiry_s;
}

struct gate_figures gate_figures(void)
{
    bool is_agreed = !keyring_is_open(gate.keyring);
    return (struct gate_figures){
        .login_failures = failed_logins_count(),
        .denials = audit_denial_count(),
        .users = gate.users.count,
        .is_secret_agreed = is_agreed,
        .is_secret_rotating = is_agreed && gate.keyring->count > 1,
        .certificate_expiry_s = gate.certificate_expiry_s,
    };
}
