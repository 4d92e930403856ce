#include "daemon/peers/agreement.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "common/base/log.h"
#include "net/caller.h"

static const struct configuration *list_of(const struct agreement *agreement)
{
    return &agreement->directory->configuration;
}

static int self_of(const struct agreement *agreement)
{
    return agreement->file->place->self;
}

/* Those whose saved keyrings begin with our newest key; and with `alone`, have no other. */
static uint16_t holders(const struct agreement *agreement, bool alone)
{
    uint64_t id = keyring_report(&agreement->file->keyring).id;
    uint16_t members = 0;
    FOR_MEMBERS (member, list_of(agreement)->members) {
        struct keyring_report report = member == self_of(agreement)
                                           ? keyring_report(&agreement->file->saved)
                                           : agreement->reports[member];
        if (report.count > 0 && report.id == id && (report.count == 1 || !alone))
            members |= member_bit(member);
    }
    return members;
}

static void move_on(struct agreement *agreement)
{
    struct keyring *keyring = &agreement->file->keyring;
    uint16_t members = list_of(agreement)->members;
    if (!has_member(members, self_of(agreement)) || holders(agreement, false) != members)
        return;
    if (secret_is_set(&keyring->keys[0].secret))
        keyring_settle(keyring);
    else if (next_member(members, NO_MEMBER) == self_of(agreement))
        keyring_rotate(keyring, secret_draw(), false);
}

static void send_report(const struct agreement *agreement, int peer)
{
    peer_connection_send(agreement->connections[peer], FRAME_REPORT, &agreement->told,
                         sizeof agreement->told);
}

static void tell_peers(struct agreement *agreement)
{
    struct keyring_report saved = keyring_report(&agreement->file->saved);
    bool is_news = memcmp(&saved, &agreement->told, sizeof saved) != 0;
    agreement->told = saved;
    for (int peer = 0; peer < MAX_MEMBERS; peer++) {
        if (agreement->connections[peer] == NULL)
            continue;
        if (is_news)
            send_report(agreement, peer);
        if (agreement->reports[peer].count == 0 || agreement->passed_ids[peer] == saved.id ||
            !keyring_has_news_for(&agreement->file->saved, &agreement->reports[peer]))
            continue;
        agreement->passed_ids[peer] = saved.id;
        peer_connection_send(agreement->connections[peer], FRAME_KEY,
                             &agreement->file->saved.keys[0], sizeof(struct key));
    }
}

static void log_change(struct agreement *agreement)
{
    const struct keyring *keyring = &agreement->file->keyring;
    struct keyring_report now = keyring_report(keyring);
    struct keyring_report before = agreement->logged;
    agreement->logged = now;
    if (now.id == before.id && now.count == before.count)
        return;
    if (keyring_is_open(keyring) && before.count == 0)
        log_line("there is no secret yet: until all members have met and agreed on one, they know "
                 "each other by address alone");
    else if (!keyring_is_open(keyring) && now.count > 1)
        log_line("there is a new secret: the old one is taken until every member has the new");
    else if (!keyring_is_open(keyring) && before.count != 0)
        log_line("the members have agreed on the secret of generation %" PRIu32
                 ", and take no other",
                 now.generation);
}

void agreement_review(struct agreement *agreement)
{
    struct keyring *keyring = &agreement->file->keyring;
    log_change(agreement);
    move_on(agreement);
    keyring_file_update(agreement->file);
    tell_peers(agreement);
    log_change(agreement);
    uint16_t done = keyring_is_open(keyring) ? 0 : holders(agreement, true);
    struct secret_state state = {keyring->keys[0].generation,
                                 (uint32_t)(list_of(agreement)->members & ~done)};
    atomic_store(agreement->state, state);
    agreement->changed(agreement->context);
}

void agreement_set_connection(struct agreement *agreement, int peer,
                              struct peer_connection *connection)
{
    agreement->connections[peer] = connection;
    agreement->reports[peer] = (struct keyring_report){0};
    agreement->passed_ids[peer] = 0;
    if (connection != NULL) {
        agreement->invitations[peer].until_ms = 0;
        send_report(agreement, peer);
    }
    agreement_review(agreement);
}

void agreement_receive(struct agreement *agreement, int peer, uint16_t kind, const void *bytes,
                       size_t length)
{
    struct keyring *keyring = &agreement->file->keyring;
    struct key key;
    if (kind == FRAME_REPORT && length >= sizeof *agreement->reports) {
        memcpy(&agreement->reports[peer], bytes, sizeof *agreement->reports);
    } else if (kind == FRAME_KEY && length >= sizeof key) {
        memcpy(&key, bytes, sizeof key);
        keyring_take_key(keyring, &key);
        secret_forget(&key.secret);
    }
    keyring_take_report(keyring, &agreement->reports[peer]);
    agreement_review(agreement);
}

void agreement_rotate(struct agreement *agreement, uint64_t generation, bool ends_sessions)
{
    struct keyring *keyring = &agreement->file->keyring;
    if (keyring->count > 1 || generation != keyring->keys[0].generation + 1)
        return;
    keyring_rotate(keyring, secret_draw(), ends_sessions);
    agreement_review(agreement);
}

static uint64_t now_ms(const struct agreement *agreement)
{
    return uv_now(agreement->directory->loop);
}

static bool has_secret_file(const struct agreement *agreement)
{
    return agreement->file->place->config.secret_file[0] != '\0';
}

void agreement_invite(struct agreement *agreement, int member, const struct seat *seat)
{
    if (has_secret_file(agreement))
        return;
    agreement->invitations[member] =
        (struct invitation){*seat, now_ms(agreement) + INVITATION_MINUTES * (uint64_t)60000};
    log_line("member %d may fetch the secret from this one, once, within %d minutes", member,
             INVITATION_MINUTES);
}

static bool is_invited(const struct agreement *agreement, int member, const struct sockaddr *from)
{
    const struct invitation *invitation = &agreement->invitations[member];
    return now_ms(agreement) < invitation->until_ms &&
           configuration_find(list_of(agreement), &invitation->seat) == member &&
           directory_lists(agreement->directory, member, from);
}

/* This daemon's own user, on this host, could as well read the secret from its folder. */
bool agreement_may_give(const struct agreement *agreement, int member,
                        struct peer_connection *connection, const struct sockaddr *from)
{
    return !has_secret_file(agreement) &&
           (is_invited(agreement, member, from) ||
            socket_owner_of(peer_connection_socket(connection)->fd) == geteuid());
}

void agreement_give(struct agreement *agreement, int member, struct peer_connection *connection)
{
    char text[KEYRING_TEXT_BYTES];
    agreement->invitations[member].until_ms = 0;
    peer_connection_send(connection, FRAME_KEYRING, text,
                         keyring_format(&agreement->file->keyring, text));
    explicit_bzero(text, sizeof text);
}

bool agreement_take_keyring(struct agreement *agreement, int peer, const void *bytes, size_t length)
{
    struct keyring given;
    struct error ignored;
    if (!keyring_is_open(&agreement->file->keyring) ||
        keyring_parse(&given, bytes, length, &ignored) != 0)
        return false;
    bool is_usable = (given.keys[0].flags & KEY_FOR_CLIENTS) == 0 && !keyring_is_open(&given);
    if (is_usable) {
        log_line("member %d has given this one the cluster's secret", peer);
        agreement->file->keyring = given;
        agreement->logged = keyring_report(&given);
        /*
         * Those callers have proved nothing. All go at once, since ending their sessions one by one
         * would make a review, which passes the key on, while some were left.
         */
        memset(agreement->connections, 0, sizeof agreement->connections);
        memset(agreement->reports, 0, sizeof agreement->reports);
        agreement_review(agreement);
    }
    keyring_forget(&given);
    return is_usable;
}
