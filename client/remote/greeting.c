/* The client's part in the challenge and response. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "client/remote/remote.h"
#include "common/base/clock.h"
#include "common/base/text.h"

static bool deny(struct remote *remote, const char *why)
{
    remote->denied = true;
    return remote_fail(remote, "%s", why);
}

static bool take_challenge(struct remote *remote, const struct network_challenge *challenge)
{
    if (challenge->magic != NETWORK_MAGIC)
        return remote_fail(remote, "it is not a Baton member");
    if (challenge->version < NETWORK_VERSION)
        return remote_fail(remote, "it speaks another version of the network protocol");
    if (challenge->has_secret != 0 && challenge->knows_user == 0 && !remote->secret.set)
        return deny(remote,
                    "it wants the cluster's secret, and this hosts file has no secret_file");
    if (challenge->has_secret == 0 && remote->secret.set)
        return deny(remote, "it has no secret, though this hosts file has a secret_file");

    struct network_proof proof = {.version = NETWORK_VERSION, .member = (uint32_t)remote->member};
    secret_draw_nonce(proof.nonce);
    remote->transcript = network_transcribe(challenge, &proof);
    secret_prove(&remote->secret, NETWORK_CLIENT_PURPOSE, &remote->transcript,
                 sizeof remote->transcript, proof.proof);
    network_output_message(&remote->output, NETWORK_PROOF, &proof, sizeof proof);
    remote->stage = REMOTE_AWAITING_WELCOME;
    return true;
}

/* What a stranger wrote ends up on somebody's terminal. */
static const char *fit_to_show(char *text, size_t capacity)
{
    text[capacity - 1] = '\0';
    return text_is_printable_utf8(text) ? text : "?";
}

static uint64_t round_trip_ns(int socket)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    (void)getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
    return info.tcpi_rtt * MICROSECOND;
}

static bool take_welcome(struct remote *remote, struct network_welcome *welcome)
{
    if (remote->secret.set &&
        !secret_checks(&remote->secret, NETWORK_MEMBER_PURPOSE, &remote->transcript,
                       sizeof remote->transcript, welcome->proof))
        return deny(remote, "it does not know the secret in this hosts file's secret_file");
    const char *cluster = fit_to_show(welcome->cluster, sizeof welcome->cluster);
    if (strcmp(cluster, remote->config->name) != 0)
        return remote_fail(remote, "it belongs to the cluster named %s", cluster);

    remote->members = welcome->members;
    remote->key = network_datagram_key(&remote->secret, &remote->transcript);
    secret_forget(&remote->secret);
    remote->pulse_ns = clock_now_ns();
    remote->round_trip_ns = round_trip_ns(remote->socket);
    remote->whereabouts->pause_ns = 0;
    remote->stage = REMOTE_OPEN;
    return true;
}

bool remote_take_greeting(struct remote *remote)
{
    struct network_parser *parser = &remote->parser;
    if (parser->header.kind == NETWORK_REFUSAL) {
        struct network_refusal *refusal = &parser->message.refusal;
        remote->denied = refusal->denied != 0;
        return remote_fail(remote, "%s", fit_to_show(refusal->text, sizeof refusal->text));
    }
    if (parser->header.kind == NETWORK_CHALLENGE && remote->stage == REMOTE_AWAITING_CHALLENGE)
        return take_challenge(remote, &parser->message.challenge);
    if (parser->header.kind == NETWORK_WELCOME && remote->stage == REMOTE_AWAITING_WELCOME)
        return take_welcome(remote, &parser->message.welcome);
    return remote_fail(remote, "it is not a Baton member");
}
