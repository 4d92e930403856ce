/* Takes what a member sends: its side of the handshake, then replies and changes to the page. */
#include <stdio.h>

#include "client/remote/remote.h"
#include "common/base/clock.h"
#include "common/base/text.h"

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

/* Answers with the client's frame of net/handshake.h. */
static bool take_challenge(struct remote *remote, const struct network_challenge *challenge)
{
    if (challenge->magic != NETWORK_MAGIC)
        return garbled(remote);
    if (challenge->version < NETWORK_VERSION)
        return remote_fail(remote, "it speaks another version of the network protocol");
    if (challenge->has_secret != 0 && challenge->knows_user == 0 && !secret_is_set(&remote->secret))
        return deny(remote,
                    "it wants the cluster's secret, and this hosts file has no secret_file");
    if (challenge->has_secret == 0 && secret_is_set(&remote->secret))
        return deny(remote, "it has no secret, though this hosts file has a secret_file");

    struct network_proof proof = {.version = NETWORK_VERSION, .member = (uint32_t)remote->member};
    handshake_start(&remote->handshake, &remote->secret, SIDE_CALLER);
    handshake_take_challenge(&remote->handshake, challenge, sizeof *challenge);
    handshake_make_challenge(&remote->handshake, &proof, offsetof(struct network_proof, proof));
    handshake_prove(&remote->handshake, PROOF_OF_CLIENT, proof.proof);
    struct network_entry entry = {proof, remote->is_operators ? NETWORK_AS_OPERATOR : 0};
    network_output_message(&remote->output, NETWORK_PROOF, &entry, sizeof entry);
    remote->stage = REMOTE_AWAITING_WELCOME;
    return true;
}

/* What a stranger wrote ends up on somebody's terminal. */
static const char *fit_to_show(char *text, size_t capacity)
{
    text[capacity - 1] = '\0';
    return text_is_printable_utf8(text) ? text : "?";
}

static bool take_welcome(struct remote *remote, struct network_welcome *welcome)
{
    if (!handshake_check(&remote->handshake, PROOF_OF_CLIENT, welcome->proof))
        return deny(remote, "it does not know the secret in this hosts file's secret_file");
    const char *cluster = fit_to_show(welcome->cluster, sizeof welcome->cluster);
    if (strcmp(cluster, remote->config->name) != 0)
        return remote_fail(remote, "it belongs to the cluster named %s", cluster);

    remote->members = welcome->members;
    remote->key = handshake_datagram_key(&remote->handshake);
    secret_forget(&remote->secret);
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
    if (kind == NETWORK_CHALLENGE && remote->stage == REMOTE_AWAITING_CHALLENGE)
        return take_challenge(remote, &parser->message.challenge);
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

/* The client port turns a connection away in the Redis protocol, with a line such as "-ERR why". */
static bool take_redis_error(struct remote *remote, struct network_input input)
{
    char line[sizeof remote->why] = {0};
    memcpy(line, input.bytes, min_u64(input.length, sizeof line - 1));
    line[strcspn(line, "\r\n")] = '\0';
    const char *space = strchr(line, ' ');
    if (space == NULL || !text_is_printable_utf8(line))
        return garbled(remote);
    remote->denied = text_starts_with(line, "-DENIED ");
    bool is_full = text_starts_with(line, "-ERR max number of clients");
    return remote_fail(remote, "%s", is_full ? TOO_MANY_CLIENTS : space + 1);
}

static bool take_input(struct remote *remote, struct network_input input)
{
    if (remote->stage == REMOTE_AWAITING_CHALLENGE && network_is_between_frames(&remote->parser) &&
        input.bytes[0] == '-')
        return take_redis_error(remote, input);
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

void remote_receive(struct remote *remote)
{
    uint8_t bytes[READ_BYTES];
    for (int i = 0; i < READS_A_TURN; i++) {
        ssize_t length = socket_read(&remote->socket, bytes, sizeof bytes, SOCKET_TAKE);
        if (length < 0)
            remote_fail(remote, "it closed the connection");
        if (length <= 0 || !take_input(remote, (struct network_input){bytes, (size_t)length}) ||
            (size_t)length < sizeof bytes)
            return;
    }
}
