#include "net/keyring.h"

#include <sodium.h>
#include <string.h>

const struct key *keyring_find(const struct keyring *keyring, const struct secret *secret)
{
    for (size_t i = 0; i < keyring->count; i++) {
        if (secret_equals(&keyring->keys[i].secret, secret))
            return &keyring->keys[i];
    }
    return NULL;
}

bool keyring_is_open(const struct keyring *keyring)
{
    return keyring_find(keyring, &(struct secret){0}) != NULL;
}

struct keyring keyring_for_clients(const struct keyring *keyring)
{
    struct keyring derived = {0};
    for (size_t i = 0; i < keyring->count; i++) {
        struct key key = keyring->keys[i];
        if (!secret_is_set(&key.secret))
            continue;
        if ((key.flags & KEY_FOR_CLIENTS) == 0)
            key.secret = secret_derive(&key.secret, "baton: clients");
        key.flags |= KEY_FOR_CLIENTS;
        derived.keys[derived.count++] = key;
    }
    return derived;
}

struct keyring_report keyring_report(const struct keyring *keyring)
{
    const struct key *newest = &keyring->keys[0];
    return (struct keyring_report){secret_id(&newest->secret), newest->generation, newest->flags,
                                   keyring->count};
}

static void drop(struct keyring *keyring, const struct key *key)
{
    size_t place = (size_t)(key - keyring->keys);
    memmove(&keyring->keys[place], key + 1, (--keyring->count - place) * sizeof *key);
    keyring->keys[keyring->count] = (struct key){0};
}

/* The oldest always stays, as the one that every member is known to have. */
static void put_first(struct keyring *keyring, struct key key)
{
    const struct key *same = keyring_find(keyring, &key.secret);
    if (same != NULL)
        drop(keyring, same);
    if (keyring->count == KEYRING_KEYS)
        drop(keyring, &keyring->keys[KEYRING_KEYS - 2]);
    memmove(&keyring->keys[1], &keyring->keys[0], keyring->count++ * sizeof key);
    keyring->keys[0] = key;
}

void keyring_rotate(struct keyring *keyring, struct secret drawn, bool ends_sessions)
{
    put_first(keyring, (struct key){drawn, keyring->keys[0].generation + 1,
                                    KEY_DRAWN | (ends_sessions ? KEY_ENDS_SESSIONS : 0)});
}

/* A change that only the file has begun is given up with the file. */
static void take_no_file(struct keyring *keyring)
{
    if (keyring->count > 1 && secret_id(&keyring->keys[0].secret) == keyring->file_id &&
        (keyring->keys[0].flags & (KEY_DRAWN | KEY_AGREED)) == 0)
        drop(keyring, &keyring->keys[0]);
    keyring->file_id = 0;
}

/* A copy of a keyring tells its age. Files that only this member has read make it no older. */
static bool is_retired(const struct keyring *keyring, const struct key *key)
{
    if (keyring_find(keyring, &key->secret) != NULL)
        return false;
    for (size_t i = 0; i < keyring->count && key->generation != 0; i++) {
        if ((keyring->keys[i].flags & (KEY_DRAWN | KEY_AGREED)) != 0 &&
            key->generation < keyring->keys[i].generation)
            return true;
    }
    return secret_id(&key->secret) == keyring->retired_id;
}

bool keyring_take_file(struct keyring *keyring, const struct key *key)
{
    const struct key *open = keyring_find(keyring, &(struct secret){0});
    if (key != NULL && open != NULL)
        drop(keyring, open);
    if (key == NULL || is_retired(keyring, key)) {
        take_no_file(keyring);
        return key == NULL;
    }
    bool is_news = secret_id(&key->secret) != keyring->file_id &&
                   !secret_equals(&key->secret, &keyring->keys[0].secret);
    if (is_news || keyring->count == 0)
        put_first(keyring, (struct key){key->secret, keyring->keys[0].generation + 1, 0});
    keyring->file_id = secret_id(&key->secret);
    return true;
}

/* Two members may each draw one at the same time. */
static bool is_greater(uint32_t generation, uint64_t id, struct keyring_report other)
{
    return generation != other.generation ? generation > other.generation : id > other.id;
}

bool keyring_has_news_for(const struct keyring *keyring, const struct keyring_report *report)
{
    struct keyring_report own = keyring_report(keyring);
    return own.id != report->id && (own.flags & KEY_DRAWN) != 0 &&
           is_greater(own.generation, own.id, *report);
}

void keyring_take_report(struct keyring *keyring, const struct keyring_report *report)
{
    struct key *newest = &keyring->keys[0];
    if (report->id != secret_id(&newest->secret) || !secret_is_set(&newest->secret))
        return;
    /* One that has it from a file does not know how many came before. */
    if (report->generation > newest->generation)
        newest->generation = report->generation;
    newest->flags |= report->flags & (KEY_DRAWN | KEY_ENDS_SESSIONS);
    if ((report->flags & KEY_AGREED) != 0)
        keyring_settle(keyring);
}

void keyring_take_key(struct keyring *keyring, const struct key *key)
{
    if (secret_is_set(&key->secret) && (key->flags & KEY_FOR_CLIENTS) == 0 &&
        is_greater(key->generation, secret_id(&key->secret), keyring_report(keyring)))
        put_first(keyring, *key);
}

void keyring_settle(struct keyring *keyring)
{
    keyring->keys[0].flags |= KEY_AGREED;
    while (keyring->count > 1) {
        const struct key *old = &keyring->keys[1];
        if (secret_id(&old->secret) == keyring->file_id && (old->flags & KEY_DRAWN) == 0)
            keyring->retired_id = keyring->file_id;
        drop(keyring, old);
    }
}

void keyring_forget(struct keyring *keyring)
{
    sodium_memzero(keyring, sizeof *keyring);
}
