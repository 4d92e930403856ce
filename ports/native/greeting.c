/* The member's part in the challenge and response. */
#include <stdio.h>
#include <string.h>

#include "common/base/log.h"
#include "ports/native/state.h"

void visitor_challenge(struct visitor *visitor)
{
    visitor->challenge = (struct network_challenge){
        .magic = NETWORK_MAGIC,
        .version = NETWORK_VERSION,
        .has_secret = visitor->bridge->place->secret.set,
        .knows_user = visitor->caller.privileged,
    };
    secret_draw_nonce(visitor->challenge.nonce);
    network_output_message(&visitor->output, NETWORK_CHALLENGE, &visitor->challenge,
                           sizeof visitor->challenge);
}

static bool turn_away(struct visitor *visitor, bool denied, const char *why)
{
    log_nuisance("turned away %s: %s", caller_text(&visitor->caller).text, why);
    visitor_refuse(visitor->socket, denied, why);
    return false;
}

/* The secret that the client has proved, or NULL. A privileged user may do without one. */
static const struct secret *find_proved(const struct visitor *visitor,
                                        const struct network_transcript *transcript,
                                        const struct network_proof *proof)
{
    static const struct secret none;
    const struct secret *secret = &visitor->bridge->place->secret;
    if (!secret->set ||
        secret_checks(secret, NETWORK_CLIENT_PURPOSE, transcript, sizeof *transcript, proof->proof))
        return secret;
    uint8_t of_none[SECRET_PROOF_BYTES];
    secret_prove(&none, NETWORK_CLIENT_PURPOSE, transcript, sizeof *transcript, of_none);
    bool does_without = memcmp(proof->proof, of_none, sizeof of_none) == 0;
    return does_without && visitor->caller.privileged ? &none : NULL;
}

bool visitor_take_proof(struct visitor *visitor, const struct network_proof *proof)
{
    struct bridge *bridge = visitor->bridge;
    const struct place *place = bridge->place;
    struct network_transcript transcript = network_transcribe(&visitor->challenge, proof);
    if (proof->version != NETWORK_VERSION)
        return turn_away(visitor, false, "the two speak different versions of the protocol");
    const struct secret *secret = find_proved(visitor, &transcript, proof);
    if (secret == NULL)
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
    secret_prove(secret, NETWORK_MEMBER_PURPOSE, &transcript, sizeof transcript, welcome.proof);
    (void)snprintf(welcome.cluster, sizeof welcome.cluster, "%s", place->config.name);
    network_output_message(&visitor->output, NETWORK_WELCOME, &welcome, sizeof welcome);
    visitor->datagrams.key = network_datagram_key(secret, &transcript);
    visitor->notice_owed = true;
    return true;
}
