#include "daemon/directory.h"

#include <string.h>

#include "common/address.h"
#include "daemon/log.h"

#define LOOKUP_INTERVAL_MS 1000

static void resolve(uv_work_t *work)
{
    struct listing *listing = work->data;
    listing->found.count = address_resolve(listing->member, listing->found.addresses,
                                           DIRECTORY_ADDRESSES, &listing->error);
}

static void on_resolved(uv_work_t *work, int status)
{
    (void)status;
    struct listing *listing = work->data;
    listing->resolving = false;
    listing->ever_answered = true;
    listing->next_lookup_ms = uv_now(work->loop) + LOOKUP_INTERVAL_MS;
    /* While the resolver is down, the last known addresses are the best guess. */
    if (listing->found.count > 0)
        listing->known = listing->found;
    else
        log_line("member %d: %s", listing->member->index, listing->error.text);
}

void directory_open(struct directory *directory, uv_loop_t *loop, const struct place *place)
{
    memset(directory, 0, sizeof *directory);
    directory->loop = loop;
    for (int member = 0; member < MAX_MEMBERS; member++) {
        if (member != place->self)
            directory->listings[member].member = config_member(&place->config, member);
        directory_refresh(directory, member);
    }
}

void directory_refresh(struct directory *directory, int member)
{
    struct listing *listing = &directory->listings[member];
    if (listing->member == NULL || listing->resolving ||
        uv_now(directory->loop) < listing->next_lookup_ms)
        return;
    listing->resolving = true;
    listing->work.data = listing;
    uv_queue_work(directory->loop, &listing->work, resolve, on_resolved);
}

const struct sockaddr_storage *directory_next(struct directory *directory, int member, int family)
{
    struct listing *listing = &directory->listings[member];
    for (int tries = 0; tries < listing->known.count; tries++) {
        const struct sockaddr_storage *address =
            &listing->known.addresses[listing->turn++ % (unsigned)listing->known.count];
        if (address->ss_family == family)
            return address;
    }
    return NULL;
}

bool directory_lists(const struct directory *directory, int member, const struct sockaddr *address)
{
    const struct address_list *known = &directory->listings[member].known;
    for (int i = 0; i < known->count; i++) {
        if (address_same_host((const struct sockaddr *)&known->addresses[i], address))
            return true;
    }
    return false;
}

bool directory_has_answer(const struct directory *directory, int member)
{
    const struct listing *listing = &directory->listings[member];
    return listing->member == NULL || listing->ever_answered;
}

bool directory_is_busy(const struct directory *directory)
{
    for (int member = 0; member < MAX_MEMBERS; member++) {
        if (directory->listings[member].resolving)
            return true;
    }
    return false;
}
