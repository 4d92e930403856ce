/* The member's part in the challenge and response. */
#include <stdio.h>

#include "common/base/log.h"
#include "ports/native/state.h"

void visitor_challenge(struct visitor *visitor)
{
    struct network_challenge challenge = {
        .magic = NETWORK_MAGIC,
        .version = NETWORK_VERSION,
        .has_secret = visitor->bridge->place->secret.set,
        .knows_user = visitor->caller.privileged,
    };
    handshake_start(&visitor->handshake, &visitor->bridge->place->secret, SIDE_LISTENER);
    handshake_make_challenge(&visitor->handshake, &challenge, sizeof challenge);
    network_output_message(&visitor->output, NETWORK_CHALLENGE, &challenge, sizeof challenge);
}

static bool turn_away(struct visitor *visitor, bool denied, const char *why)
{
    log_nuisance("turned away %s: %s", caller_text(&visitor->caller).text, why);
    visitor_refuse(visitor->socket, denied, why);
    return false;
}

/* A privileged user may do without the secret. */
static bool is_proven(struct visitor *visitor, const struct network_proof *proof)
{
    struct handshake *handshake = &visitor->handshake;
    handshake_take_challenge(handshake, proof, offsetof(struct network_proof, proof));
    return handshake_check(handshake, PROOF_OF_CLIENT, proof->proof) ||
           (visitor->caller.privileged && handshake_waive_secret(handshake, proof->proof));
}

bool visitor_take_proof(struct visitor *visitor, const struct network_proof *proof)
{
    struct bridge *bridge = visitor->bridge;
    const struct place *place = bridge->place;
    if (proof->version != NETWORK_VERSION)
        return turn_away(visitor, false, "the two speak different versions of the protocol");
    if (!is_proven(visitor, proof))
        return turn_away(visitor, true, "the client's secret_file holds the wrong secret");
    if (proof->member != (uint32_t)place->self)
        return turn_away(visitor, false, "the client's hosts file has another member here");

    struct error error;
    visitor->session =
        port_session_open(bridge->sessions, &visitor->caller, visitor_on_news, visitor, &error);
    if (visitor->session == NULL)
        return turn_away(visitor, false, error.text);
    memory_settle(visitor, false);
    struct network_welcome welcome = {.members = directory_digest(bridge->directory)};
    handshake_prove(&visitor->handshake, PROOF_OF_CLIENT, welcome.proof);
    (void)snprintf(welcome.cluster, sizeof welcome.cluster, "%s", place->config.name);
    network_output_message(&visitor->output, NETWORK_WELCOME, &welcome, sizeof welcome);
    visitor->datagrams.key = handshake_datagram_key(&visitor->handshake);
    visitor->notice_owed = true;
    return true;
}
