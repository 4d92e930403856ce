/* Takes what a member sends: its side of the handshake, then replies and changes to the page. */
#include <stdio.h>

#include "client/remote/remote.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "net/tls.h"

#define READ_BYTES (16 * KIB) /* on the caller's stack */
#define READS_A_TURN 128

bool remote_fail(struct remote *remote, const char *format, ...)
{
    if (remote->stage == REMOTE_OVER)
        return false;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(remote->why, sizeof remote->why, format, arguments);
    va_end(arguments);
    remote->stage = REMOTE_OVER;
    return false;
}

static bool garbled(struct remote *remote)
{
    return remote_fail(remote, remote->stage == REMOTE_OPEN ? "it sent a garbled frame"
                                                            : "it is not a Baton member");
}

static bool deny(struct remote *remote, const char *why)
{
    remote->denied = true;
    return remote_fail(remote, "%s", why);
}

static void enter(struct remote *remote)
{
    if (remote->handshake.is_keyless && !keys_can_do_without(remote->config, &remote->socket)) {
        deny(remote, "it does not prove that it is a member");
        return;
    }
    struct network_entry entry = {.member = (uint32_t)remote->member,
                                  .flags = remote->is_operators ? NETWORK_AS_OPERATOR : 0};
    memcpy(entry.password, remote->identification->password, sizeof entry.password);
    network_output_message(&remote->output, NETWORK_ENTRY, &entry, sizeof entry);
    remote->stage = REMOTE_AWAITING_WELCOME;
}

/* A full port turns a connection away before it knows whose it is, and so in Redis's words. */
static void secure(struct remote *remote)
{
    const char *why = remote->handshake.why;
    enum handshake_stage stage = handshake_advance(&remote->handshake, &remote->socket);
    if (stage == HANDSHAKE_SECURE)
        enter(remote);
    else if (stage == HANDSHAKE_DENIED)
        deny(remote, remote->key_trouble.text[0] != '\0' ? remote->key_trouble.text : why);
    else if (stage > HANDSHAKE_SECURE)
        remote_fail(remote, "%s",
                    text_starts_with(why, "max number of clients") ? TOO_MANY_CLIENTS : why);
}

/* What a stranger wrote ends up on somebody's terminal. */
static const char *fit_to_show(char *text, size_t capacity)
{
    text[capacity - 1] = '\0';
    return text_is_printable_utf8(text) ? text : "?";
}

static bool take_welcome(struct remote *remote, struct network_welcome *welcome)
{
    const char *cluster = fit_to_show(welcome->cluster, sizeof welcome->cluster);
    if (strcmp(cluster, remote->config->name) != 0)
        return remote_fail(remote, "it belongs to the cluster named %s", cluster);

    remote->members = welcome->members;
    if (!tls_export(&remote->socket, DATAGRAM_KEY_PURPOSE, &remote->key.secret))
        remote->datagrams = DATAGRAMS_NEVER;
    remote->pulse_ns = clock_now_ns();
    remote->round_trip_ns = socket_round_trip_ns(&remote->socket);
    remote->endpoint->pause_ns = 0;
    remote->stage = REMOTE_OPEN;
    return true;
}

/* A farewell says that what is unanswered is undone, so it must not overtake an answer. */
static void show_farewell(struct remote *remote)
{
    if (remote->farewell != 0 && remote->whole_replies >= remote->farewell - 1)
        atomic_store(&remote->page->farewell, 1);
}

enum stream_fate remote_take_replies(struct remote *remote, struct stream_piece piece)
{
    struct queue *queue = &remote->replies;
    enum stream_fate fate = stream_take(queue, piece);
    struct reply reply;
    while (queue->position - remote->whole_replies >= sizeof reply) {
        ring_read(&queue->ring, remote->whole_replies, &reply, sizeof reply);
        uint64_t end = remote->whole_replies + sizeof reply + align8(reply.length);
        if (end > queue->position)
            break;
        remote->whole_replies = end;
    }
    atomic_store_explicit(&queue->counters->produced, remote->whole_replies, memory_order_release);
    show_farewell(remote);
    return fate;
}

static void take_notice(struct remote *remote, const struct network_notice *notice)
{
    struct session_page *page = remote->page;
    uint64_t now_ns = clock_now_ns();
    if (notice->pulse != atomic_load(&page->pulse)) {
        remote->pulse_ns = now_ns;
        remote->doubted_ns = 0;
    }
    remote->ping_unanswered = false;
    atomic_store(&page->pulse, notice->pulse);
    page_show_commit(
        page, (struct known_commit){notice->commit, notice->commit_epoch, notice->commit_position});
    atomic_store(&page->configuration_version, notice->configuration_version);
    atomic_store(&page->forked, notice->forked);
    atomic_store(&page->leader_epoch, notice->leader_epoch);
    request_sender_acknowledge(&remote->sender, notice->received, now_ns);
    remote->farewell = notice->farewell;
    show_farewell(remote);
}

/* On a slow link the answer to a ping waits behind a large reply, whose bytes stand in for it. */
static void excuse_silence(struct remote *remote)
{
    if (remote->ping_unanswered)
        remote->doubted_ns = remote->pinged_ns = clock_now_ns();
}

static bool take_message(struct remote *remote)
{
    struct network_parser *parser = &remote->parser;
    enum network_kind kind = parser->header.kind;
    if (kind == NETWORK_REFUSAL) {
        struct network_refusal *refusal = &parser->message.refusal;
        remote->denied = refusal->denied != 0;
        return remote_fail(remote, "%s", fit_to_show(refusal->text, sizeof refusal->text));
    }
    if (kind == NETWORK_WELCOME && remote->stage == REMOTE_AWAITING_WELCOME)
        return take_welcome(remote, &parser->message.welcome);
    if (remote->stage != REMOTE_OPEN)
        return garbled(remote);
    if (kind == NETWORK_NOTICE) {
        take_notice(remote, &parser->message.notice);
    } else if (kind == NETWORK_OFFER && remote->datagrams == DATAGRAMS_ASKED) {
        remote->offer = parser->message.offer;
        remote->datagrams = DATAGRAMS_OFFERED;
    } else {
        return garbled(remote);
    }
    return true;
}

static bool take_input(struct remote *remote, struct network_input input)
{
    for (;;) {
        struct stream_piece piece;
        switch (network_parse(&remote->parser, &input, &piece)) {
        case NETWORK_NEEDS_MORE:
            return true;
        case NETWORK_HAS_MESSAGE:
            if (!take_message(remote))
                return false;
            break;
        case NETWORK_BEGINS_DATA:
            if (remote->stage != REMOTE_OPEN)
                return garbled(remote);
            break;
        case NETWORK_HAS_DATA:
            if (remote_take_replies(remote, piece) != STREAM_TAKEN)
                return garbled(remote);
            excuse_silence(remote);
            break;
        default:
            return garbled(remote);
        }
    }
}

/* What TLS holds wakes nobody, so none of it is left. */
void remote_receive(struct remote *remote)
{
    if (remote->stage == REMOTE_SECURING) {
        secure(remote);
        return;
    }
    uint8_t bytes[READ_BYTES];
    for (int i = 1;; i++) {
        ssize_t length = socket_read(&remote->socket, bytes, sizeof bytes, SOCKET_TAKE);
        if (length < 0)
            remote_fail(remote, "it closed the connection");
        if (length <= 0 || !take_input(remote, (struct network_input){bytes, (size_t)length}))
            return;
        if (((size_t)length < sizeof bytes || i >= READS_A_TURN) &&
            !socket_has_input(&remote->socket))
            return;
    }
}
