/*
 * The secrets that a member takes. That is one, except while the members change from one to the
 * next. A cluster with no secret yet has the empty one, so agreeing on the first is such a change.
 *
 * A member drops its older secrets only once every member has saved its newest. So all have the
 * greatest secret that any has settled on, and any two can meet whenever one of them stops.
 */
#ifndef BATON_NET_KEYRING_H
#define BATON_NET_KEYRING_H

#include <sys/types.h>

#include "common/base/secret.h"

#define KEYRING_KEYS 6
#define KEYRING_TEXT_BYTES 1024
#define KEYRING_NAME "secret"            /* in a member's data folder */
#define CLIENT_KEYRING_NAME "client-key" /* in its runtime folder */

/* The numbers are stored. */
enum key_flag {
    KEY_DRAWN = 1 << 0,         /* by a member, and so passed on to those that lack it */
    KEY_AGREED = 1 << 1,        /* every member has saved it */
    KEY_ENDS_SESSIONS = 1 << 2, /* clients that came with an older one must go with that */
    KEY_FOR_CLIENTS = 1 << 3,   /* derived from a secret: it lets in a client, but no member */
};

struct key {
    struct secret secret;
    uint32_t generation; /* zero for the text of a secret_file */
    uint32_t flags;
};

/* Starts zeroed, and has no padding. */
struct keyring {
    uint64_t file_id;    /* of the secret that secret_file last had */
    uint64_t retired_id; /* of the last text there that a drawn secret replaced */
    uint64_t count;
    struct key keys[KEYRING_KEYS]; /* the newest first */
};

/* What a member tells its peers of the keyring that it has saved. */
struct keyring_report {
    uint64_t id; /* of its newest key, as are the next two */
    uint32_t generation;
    uint32_t flags;
    uint64_t count;
};

static inline struct keyring keyring_without_secret(void)
{
    return (struct keyring){.count = 1};
}

/* NULL if it lacks that one. */
const struct key *keyring_find(const struct keyring *keyring, const struct secret *secret);

/* Whether it lets in a member that has no secret. */
bool keyring_is_open(const struct keyring *keyring);

/* What libbaton proves in place of each. The empty secret gives none. */
struct keyring keyring_for_clients(const struct keyring *keyring);

struct keyring_report keyring_report(const struct keyring *keyring);

/* Adds a newly drawn secret. */
void keyring_rotate(struct keyring *keyring, struct secret drawn, bool ends_sessions);

/* Takes in what secret_file has now: NULL if that is not set. False if that has been retired. */
bool keyring_take_file(struct keyring *keyring, const struct key *key);

/* Whether a peer with that report should be sent our newest key. */
bool keyring_has_news_for(const struct keyring *keyring, const struct keyring_report *report);

/* Both take what a peer has sent. */
void keyring_take_report(struct keyring *keyring, const struct keyring_report *report);
void keyring_take_key(struct keyring *keyring, const struct key *key);

/* Once every member has reported the newest key. */
void keyring_settle(struct keyring *keyring);

/* Gives the length. */
size_t keyring_format(const struct keyring *keyring, char text[KEYRING_TEXT_BYTES]);

/* Takes what keyring_format() writes, however it was saved since, or any other secret's text. */
int keyring_parse(struct keyring *keyring, const char *text, size_t length, struct error *error);

/*
 * The file must be closed to other users. `what` goes before its path in an error, and errno is
 * ENOENT only if there is no such file.
 */
int keyring_load(struct keyring *keyring, const char *what, const char *path, struct error *error);

void keyring_forget(struct keyring *keyring);

#endif
