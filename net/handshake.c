#include "net/handshake.h"

#include <stdio.h>
#include <string.h>

#include "common/base/text.h"
#include "net/tls.h"

_Static_assert(sizeof(struct handshake_offer) == 160, "an exchanged format");
_Static_assert(HANDSHAKE_KEYS <= 10, "a choice is one digit");

#define DENIAL "-DENIED "
#define REFUSAL "-ERR "

static void end(struct handshake *handshake, enum handshake_stage stage, const char *why)
{
    handshake->stage = stage;
    memmove(handshake->why, why, strlen(why) + 1);
}

static void end_for_hang_up(struct handshake *handshake)
{
    end(handshake, HANDSHAKE_ENDED, "it closed the connection");
}

static void end_as_foreign(struct handshake *handshake)
{
    end(handshake, HANDSHAKE_FOREIGN, "it does not speak this version of Baton's protocol");
}

/* A new socket has room for all that a handshake sends. */
static bool send_whole(struct net_socket *socket, const void *bytes, size_t length)
{
    return socket_write(socket, &(struct iovec){(void *)bytes, length}, 1) == (ssize_t)length;
}

void handshake_call(struct handshake *handshake, const char *opening, int sender, int receiver)
{
    *handshake = (struct handshake){
        .stage = HANDSHAKE_TO_OFFER,
        .offer = {.version = HANDSHAKE_VERSION,
                  .sender = (uint8_t)sender,
                  .receiver = (uint8_t)receiver},
    };
    memcpy(handshake->offer.opening, opening, sizeof handshake->offer.opening);
}

/* The count of keys if it is not there. */
static size_t place_of(const struct handshake_offer *offer, const struct secret *key)
{
    uint64_t id = secret_id(key);
    size_t place = 0;
    while (place < offer->key_count && offer->key_ids[place] != id)
        place++;
    return place;
}

bool handshake_offers(const struct handshake *handshake, const struct secret *key)
{
    return place_of(&handshake->offer, key) < handshake->offer.key_count;
}

void handshake_add_key(struct handshake *handshake, const struct secret *key)
{
    struct handshake_offer *offer = &handshake->offer;
    if (offer->key_count == HANDSHAKE_KEYS || handshake_offers(handshake, key))
        return;
    handshake->keys[offer->key_count] = *key;
    offer->key_ids[offer->key_count++] = secret_id(key);
}

void handshake_listen(struct handshake *handshake, const char *opening)
{
    *handshake = (struct handshake){.stage = HANDSHAKE_AWAITS_OFFER};
    memcpy(handshake->opening, opening, sizeof handshake->opening);
}

static void start_tls(struct handshake *handshake, struct net_socket *socket,
                      const struct secret *key, bool is_caller)
{
    handshake->key_id = secret_id(key);
    handshake->is_keyless = !secret_is_set(key);
    if (tls_start_keyed(socket, key, is_caller))
        handshake->stage = HANDSHAKE_IN_TLS;
    else
        end(handshake, HANDSHAKE_FAILED, "TLS cannot be started on this host");
    handshake_forget(handshake);
}

void handshake_accept(struct handshake *handshake, struct net_socket *socket,
                      const struct secret *key)
{
    char choice[] = {'+', (char)('0' + place_of(&handshake->offer, key)), '\r', '\n'};
    if (send_whole(socket, choice, sizeof choice))
        start_tls(handshake, socket, key, false);
    else
        end_for_hang_up(handshake);
}

void handshake_refuse(struct net_socket *socket, bool denies, const char *why)
{
    char line[sizeof((struct handshake *)NULL)->why];
    int length = snprintf(line, sizeof line, "%s%.*s\r\n", denies ? DENIAL : REFUSAL,
                          (int)(sizeof line - sizeof DENIAL - 2), why);
    /* Closing on unread input would reset the connection, and might take the line with it. */
    (void)socket_discard_input(socket);
    (void)send_whole(socket, line, (size_t)length);
}

static bool is_sound(const struct handshake_offer *offer)
{
    size_t name_length = strnlen(offer->user, sizeof offer->user);
    return offer->key_count <= HANDSHAKE_KEYS && offer->sender < MAX_MEMBERS &&
           offer->receiver < MAX_MEMBERS &&
           (name_length == 0 || user_name_is_valid(offer->user, name_length));
}

/* It reads nothing beyond the offer, which is therefore left for TLS to judge. */
static void read_offer(struct handshake *handshake, struct net_socket *socket)
{
    struct handshake_offer *offer = &handshake->offer;
    ssize_t length = socket_read(socket, (uint8_t *)offer + handshake->have,
                                 sizeof *offer - handshake->have, SOCKET_TAKE);
    size_t have = handshake->have += length > 0 ? (size_t)length : 0;
    bool is_ours = memcmp(offer, handshake->opening, min_u64(have, sizeof offer->opening)) == 0;
    if (is_ours && have >= offsetof(struct handshake_offer, sender) &&
        offer->version != HANDSHAKE_VERSION) {
        end(handshake, HANDSHAKE_FAILED, "the two speak different versions of Baton's protocol");
        handshake_refuse(socket, false, handshake->why);
    } else if (!is_ours || (have == sizeof *offer && !is_sound(offer))) {
        end_as_foreign(handshake);
    } else if (have == sizeof *offer) {
        handshake->stage = HANDSHAKE_OFFERED;
    } else if (length < 0) {
        end_for_hang_up(handshake);
    }
}

/* What a stranger wrote ends up on somebody's terminal, so it must be plain text. */
static void take_answer(struct handshake *handshake, struct net_socket *socket)
{
    const char *line = handshake->why;
    size_t place = (size_t)(line[1] - '0');
    bool is_text = text_is_printable_utf8(line);
    if (line[0] == '+' && place < handshake->offer.key_count && line[2] == '\0')
        start_tls(handshake, socket, &handshake->keys[place], true);
    else if (is_text && text_starts_with(line, DENIAL))
        end(handshake, HANDSHAKE_DENIED, line + strlen(DENIAL));
    else if (is_text && text_starts_with(line, REFUSAL))
        end(handshake, HANDSHAKE_FAILED, line + strlen(REFUSAL));
    else
        end_as_foreign(handshake);
}

static void read_answer(struct handshake *handshake, struct net_socket *socket)
{
    char *line = handshake->why;
    size_t room = sizeof handshake->why - 1;
    ssize_t length =
        socket_read(socket, line + handshake->have, room - handshake->have, SOCKET_TAKE);
    size_t have = handshake->have += length > 0 ? (size_t)length : 0;
    if (have >= 2 && memcmp(line + have - 2, "\r\n", 2) == 0) {
        line[have - 2] = '\0';
        take_answer(handshake, socket);
    } else if (have == room || (have > 0 && line[0] != '+' && line[0] != '-')) {
        end_as_foreign(handshake);
    } else if (length < 0) {
        end_for_hang_up(handshake);
    }
}

static void advance_tls(struct handshake *handshake, struct net_socket *socket)
{
    enum tls_progress progress = tls_handshake(socket);
    if (progress == TLS_DONE) {
        handshake->stage = HANDSHAKE_SECURE;
    } else if (progress != TLS_WANTS_INPUT && tls_failure(socket) == NULL) {
        end_for_hang_up(handshake);
    } else if (progress != TLS_WANTS_INPUT) {
        handshake->stage = HANDSHAKE_FAILED;
        (void)snprintf(handshake->why, sizeof handshake->why,
                       "it does not prove the key that was agreed on (%s)", tls_failure(socket));
    }
}

enum handshake_stage handshake_advance(struct handshake *handshake, struct net_socket *socket)
{
    if (handshake->stage == HANDSHAKE_TO_OFFER) {
        /* If it has hung up, its reason may still be there to read. */
        (void)send_whole(socket, &handshake->offer, sizeof handshake->offer);
        handshake->stage = HANDSHAKE_AWAITS_CHOICE;
    }
    if (handshake->stage == HANDSHAKE_AWAITS_OFFER)
        read_offer(handshake, socket);
    else if (handshake->stage == HANDSHAKE_AWAITS_CHOICE)
        read_answer(handshake, socket);
    if (handshake->stage == HANDSHAKE_IN_TLS)
        advance_tls(handshake, socket);
    return handshake->stage;
}

void handshake_forget(struct handshake *handshake)
{
    for (size_t i = 0; i < HANDSHAKE_KEYS; i++)
        secret_forget(&handshake->keys[i]);
}
