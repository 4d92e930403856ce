/*
 * Where clients log in as users, whatever their port. It has the users as the member last showed
 * them, bounds what each may hold, and ends the logins of those that are removed. A process has one
 * gate, on the main thread.
 */
#ifndef BATON_PORTS_GATE_H
#define BATON_PORTS_GATE_H

#include <sys/queue.h>

#include "net/caller.h"
#include "net/keyring.h"

/* A user gets a place of one kind only while it holds fewer than are free. */
enum login_kind {
    LOGIN_SESSION,    /* libbaton's */
    LOGIN_CONNECTION, /* any other at the client port */
    LOGIN_REQUEST,    /* over HTTP */
    LOGIN_KINDS
};

enum login_result {
    LOGIN_OK,
    LOGIN_WRONG,   /* it has been audited. Hold the refusal back for the login's `pause_ms` */
    LOGIN_EARLY,   /* the member does not know the users now, so the client should try again */
    LOGIN_CROWDED, /* that user has its share */
};

#define LOGIN_EARLY_TEXT "this member has yet to catch up with the list of users: try again"
#define LOGIN_CROWDED_TEXT "too many clients of this user"

/* A connection's part. Its owner fills in the first four fields, and zeroes the rest. */
struct login {
    struct caller *caller; /* a success sets its `login` and `name`. A failure changes nothing */
    enum login_kind kind;
    /* Must close the connection at once. The login has already ended. */
    void (*revoked)(void *owner, const char *why);
    void *owner;

    uint64_t pause_ms;
    struct secret credential; /* the user's verifier, or the key that it came with */
    bool is_listed;
    LIST_ENTRY(login) siblings;
};

/* The texts are untrusted, and need not end in a zero byte. */
struct credentials {
    const char *name;
    size_t name_length;
    const char *password; /* NULL if a certificate that has been verified has that name */
    size_t password_length;
};

/* `keyring` is the member's, and must outlast the gate. */
void gate_open(const struct keyring *keyring);

/* Copies them. NULL while the member does not know them. */
void gate_show_users(const struct users *users);

/* Call it when the keyring has changed. */
void gate_review_secret(void);

/* NULL while they are not known. */
const struct users *gate_users(void);

/*
 * May follow an earlier login on the same connection. `free_places` are those of its kind that
 * nobody holds, counting this connection's own.
 */
enum login_result gate_log_in(struct login *login, struct credentials credentials,
                              size_t free_places);

/* For one that has proved `key`, which is of keyring_for_clients(). False if that is gone. */
bool gate_admit_by_secret(struct login *login, const struct secret *key);

/* Audits a failure that the port has found itself, and sets `pause_ms`. */
void gate_refuse(struct login *login, const char *why);

/* For a connection that closes. Fine if it has not logged in. */
void gate_log_out(struct login *login);

/* For what a port does without a session of the caller's own. A denial is audited. */
bool gate_allows(const struct caller *caller, const struct request *request);

/* When the port's certificate ends, in seconds since 1970. */
void gate_show_certificate(int64_t expiry_s);

struct gate_figures {
    uint64_t login_failures;
    uint64_t denials;
    uint64_t users;
    bool is_secret_agreed;
    bool is_secret_rotating;
    int64_t certificate_expiry_s; /* zero if there is no certificate */
};

struct gate_figures gate_figures(void);

#endif
