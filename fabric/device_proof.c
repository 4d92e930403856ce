#include "fabric/device_proof.h"

#include <string.h>
#include <unistd.h>

#include "common/base/amount.h"
#include "fabric/memlock.h"
#include "fabric/proof.h"

#define PROOF_TIMEOUT_NS (30 * SECOND)

static const char *explain(const struct proof *proof, uint64_t locked_bytes, struct error *text)
{
    const char *why = proof->why.text;
    if (proof->verdict == PROOF_HELD) {
        error_set(text, "a revoked write failed (%s) and changed nothing, in %s, on %s", why,
                  amount_of_time(proof->took_ns).text, proof->device);
        return NULL;
    }
    if (proof->verdict == PROOF_BROKEN) {
        error_set(text, "the device is unsafe: %s, on %s", why, proof->device);
        return "update its driver and firmware, choose another device, or set `fabric = ofi` with "
               "the provider tcp";
    }
    /* The fabric would give the needs of the proof's tiny ring, and not those of a member. */
    if (strstr(why, "memlock") != NULL && memlock_check(locked_bytes, text) != 0)
        return MEMLOCK_REMEDY;
    if (proof->verdict == PROOF_UNOPENED) {
        error_set(text, "cannot open the fabric: %s", why);
        return "correct that, or choose another fabric in the hosts file";
    }
    error_set(text, "the revoke proof could not finish in %s, on %s: %s",
              amount_of_time(proof->took_ns).text, proof->device, why);
    return "check that the port is up and that no firewall keeps this host from reaching its own "
           "address, then try again";
}

const char *device_prove(const struct config *config, const struct sockaddr_storage *address,
                         const char *folder, size_t feed_bytes, struct error *text)
{
    struct fabric_options like = {
        .address = *address, .verbs = config->verbs, .ofi = config->ofi, .folder = folder};
    struct proof proof;
    proof_run(&proof, fabric_opener_of(config->fabric), &like, PROOF_TIMEOUT_NS);
    rmdir(folder);
    return explain(&proof, memlock_needed(config, feed_bytes), text);
}
