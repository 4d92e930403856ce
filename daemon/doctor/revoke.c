#include "daemon/doctor/revoke.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/config/address.h"
#include "daemon/doctor/checks.h"
#include "daemon/doctor/memlock.h"
#include "daemon/doctor/site.h"
#include "fabric/proof.h"

#define PATIENCE_NS (30 * SECOND)
#define SCRATCH_BYTES MIB

static void prove(struct proof *proof, const struct config *config,
                  const struct sockaddr_storage *address, const char *folder)
{
    struct fabric_options like = {
        .address = *address, .verbs = config->verbs, .ofi = config->ofi, .folder = folder};
    proof_run(proof, fabric_opener_of(config->fabric), &like, PATIENCE_NS);
    rmdir(folder);
}

/* Says what happened, and gives the remedy if it did not hold. */
static const char *explain(const struct proof *proof, const struct config *config,
                           struct error *text)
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
    if (strstr(why, "memlock") != NULL && memlock_check(config, text) != 0)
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

int revoke_prove_at_start(const struct place *place, struct error *error)
{
    const struct config *config = &place->config;
    /* There Baton's own code refuses the write, and is the same on every host. */
    if (config->fabric == FABRIC_SHM)
        return 0;
    /* Always the same name, so that whatever a killed run left is replaced and then removed. */
    char folder[PATH_MAX];
    if (config_node_path(folder, config->runtime_dir, place->self, "proof", error) != 0)
        return -1;
    if (mkdir(folder, S_IRWXU) != 0 && errno != EEXIST)
        return error_system(error, "cannot make the folder %s", folder);
    struct proof proof;
    prove(&proof, config, &place->address, folder);
    const char *remedy = explain(&proof, config, error);
    if (remedy != NULL)
        return error_set(error, "%s; %s", error->text, remedy);
    log_line("proved that %s", error->text);
    return 0;
}

/* Beside the member's own files, unless that would take the last of their room. */
static bool make_scratch(char folder[PATH_MAX], const struct patient *patient)
{
    if (site_make_scratch(folder, patient->runtime_folder)) {
        if (site_free_bytes(folder) >= SCRATCH_BYTES)
            return true;
        rmdir(folder);
    }
    return site_make_scratch(folder, "/dev/shm/beside");
}

static void check_one(struct visit *visit, const struct patient *patient)
{
    struct topic topic = topic_of(visit, "revoke", patient->index);
    const struct config *config = &visit->config;
    char folder[PATH_MAX];
    struct error text;
    if (!make_scratch(folder, patient)) {
        error_system(&text, "cannot make a scratch folder in runtime_dir or /dev/shm");
        report_failure(topic, "run this as batond's user", "%s", text.text);
        return;
    }
    struct proof proof;
    prove(&proof, config, &patient->address, folder);
    const char *remedy = explain(&proof, config, &text);
    if (remedy == NULL)
        report_ok(topic, "%s", text.text);
    else
        report_failure(topic, remedy, "%s", text.text);
}

/* Members with one address share a device. */
static bool is_first_at_address(const struct visit *visit, size_t which)
{
    for (size_t i = 0; i < which; i++)
        if (address_same_host((const struct sockaddr *)&visit->patients[i].address,
                              (const struct sockaddr *)&visit->patients[which].address))
            return false;
    return true;
}

void check_revoke(struct visit *visit)
{
    for (size_t i = 0; i < visit->patient_count; i++)
        if (is_first_at_address(visit, i))
            check_one(visit, &visit->patients[i]);
}
