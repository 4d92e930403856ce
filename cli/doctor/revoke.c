/* The revoke proof, once on each device that this host's members use. */
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/folders.h"
#include "common/config/address.h"
#include "fabric/device_proof.h"

#define SCRATCH_BYTES MIB

/* Beside the member's own files, unless that would take the last of their room. */
static bool make_scratch(char folder[PATH_MAX], const struct local_member *local)
{
    if (make_scratch_near(folder, local->runtime_folder)) {
        if (free_bytes_at(folder) >= SCRATCH_BYTES)
            return true;
        rmdir(folder);
    }
    return make_scratch_near(folder, "/dev/shm/beside");
}

static void check_one(struct doctor *doctor, const struct local_member *local)
{
    struct topic topic = topic_of(doctor, "revoke", local->index);
    const struct config *config = &doctor->config;
    char folder[PATH_MAX];
    struct error text;
    if (!make_scratch(folder, local)) {
        error_system(&text, "cannot make a scratch folder in runtime_dir or /dev/shm");
        finding_failure(topic, "run this as batond's user", "%s", text.text);
        return;
    }
    const char *remedy = device_prove(config, &local->address, folder, doctor->feed_bytes, &text);
    if (remedy == NULL)
        finding_ok(topic, "%s", text.text);
    else
        finding_failure(topic, remedy, "%s", text.text);
}

/* Members with one address share a device. */
static bool is_first_at_address(const struct doctor *doctor, size_t which)
{
    for (size_t i = 0; i < which; i++)
        if (address_same_host((const struct sockaddr *)&doctor->locals[i].address,
                              (const struct sockaddr *)&doctor->locals[which].address))
            return false;
    return true;
}

void check_revoke(struct doctor *doctor)
{
    for (size_t i = 0; i < doctor->local_count; i++)
        if (is_first_at_address(doctor, i))
            check_one(doctor, &doctor->locals[i]);
}
