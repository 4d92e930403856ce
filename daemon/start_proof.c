#include "daemon/start_proof.h"

#include <errno.h>
#include <sys/stat.h>

#include "common/base/log.h"
#include "fabric/device_proof.h"
#include "member/member.h"

int start_proof_run(const struct place *place, struct error *error)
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
    size_t feed_bytes =
        member_feed_bytes(&(struct member_settings){.max_entry_bytes = MAX_ENTRY_BYTES});
    const char *remedy = device_prove(config, &place->address, folder, feed_bytes, error);
    if (remedy != NULL)
        return error_set(error, "%s; %s", error->text, remedy);
    log_line("proved that %s", error->text);
    return 0;
}
