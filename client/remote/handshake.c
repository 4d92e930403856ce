/* The client's frames of net/handshake.h, and what it makes of the member's. */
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
    handshake_start(&remote->handshake, &remote->secret, SIDE_CALLER);
    handshake_take_challenge(&remote->handshake, challenge, sizeof *challenge);
    handshake_make_challenge(&remote->handshake, &proof, offsetof(struct network_proof, proof));
    handshake_prove(&remote->handshake, PROOF_OF_CLIENT, proof.proof);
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

bool remote_take_handshake(struct remote *remote)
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
