/* The public calls on a replica, but for proposals. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "client/machine/registry.h"
#include "client/machine/replica.h"
#include "client/progress.h"
#include "common/base/clock.h"

#define TEND_EVERY_NS (50 * MILLISECOND) /* during a long wait for entries */

static enum baton_code configure(struct baton_machine *machine,
                                 const struct baton_machine_options *options)
{
    struct baton *client = machine->client;
    struct baton_machine_options *chosen = &machine->application;
    if (!copy_options(chosen, sizeof *chosen, options) ||
        (chosen->flags & ~(uint64_t)BATON_MACHINE_ALL_ENTRIES) != 0)
        return handle_fail(client, BATON_INVALID,
                           "baton_machine_options has a bad size, field or flag");
    if (chosen->apply == NULL || chosen->freeze == NULL || chosen->save == NULL ||
        chosen->restore == NULL)
        return handle_fail(client, BATON_INVALID,
                           "a machine needs apply, freeze, save and restore");
    if (machines_check_name(client, chosen->name) != BATON_OK)
        return BATON_INVALID;
    if (machine_name_is_built_in(chosen->name))
        return handle_fail(client, BATON_INVALID,
                           "names that begin with \"%s\" are the key store's and Baton's own",
                           BUILT_IN_PREFIX);
    chosen->name = memcpy(machine->name, chosen->name, strlen(chosen->name) + 1);
    return BATON_OK;
}

/* The caller's strings need not outlive its call. False without the memory. */
static bool keep_text(const char **text, char **copy)
{
    if (*text == NULL)
        return true;
    *text = *copy = strdup(*text);
    return *copy != NULL;
}

static enum baton_code open_handles(struct baton_machine *machine,
                                    const struct baton_options *options)
{
    struct baton *client = machine->client;
    enum baton_code code = handle_open(client, options);
    if (code != BATON_OK)
        return code;
    copy_options(&machine->options, sizeof machine->options, options);
    machine->options.size = sizeof machine->options;
    machine->options.hosts_file = client->config.path;
    if (!keep_text(&machine->options.user, &machine->user) ||
        !keep_text(&machine->options.password, &machine->password))
        return handle_fail(client, BATON_NO_RESOURCES, "no room for the options");

    struct baton_read_options following = {.size = sizeof following, .flags = BATON_READ_FOLLOW};
    code = baton_reader_open(&machine->options, &following, &machine->reader);
    if (code != BATON_OK) {
        error_set(&client->message, "%s", baton_reader_message(machine->reader));
        return code;
    }
    struct save *save = &machine->snapshots.save;
    save->application = &machine->application;
    code = baton_open(&machine->options, &save->client);
    if (code != BATON_OK)
        error_set(&client->message, "%s", baton_message(save->client));
    return code;
}

static enum baton_code catch_up(struct baton_machine *machine)
{
    enum baton_code code = replica_catch_up(machine, BATON_FOREVER);
    if (code == BATON_OK)
        machine_tend(machine, TURN_WAIT_NS);
    return code;
}

enum baton_code baton_machine_open(const struct baton_options *options,
                                   const struct baton_machine_options *machine_options,
                                   struct baton_machine **machine)
{
    if (machine == NULL)
        return BATON_INVALID;
    struct baton_machine *made = *machine = calloc(1, sizeof *made);
    if (made == NULL)
        return BATON_NO_RESOURCES;
    made->epoll = -1;
    made->client = calloc(1, sizeof *made->client);
    enum baton_code code =
        made->client != NULL ? configure(made, machine_options) : BATON_NO_RESOURCES;
    if (code == BATON_OK)
        code = open_handles(made, options);
    if (code == BATON_OK)
        code = machine_start(made);
    if (code == BATON_OK)
        code = catch_up(made);
    made->is_open = code == BATON_OK;
    return code;
}

void baton_machine_close(struct baton_machine *machine, uint64_t wait_ns)
{
    if (machine == NULL)
        return;
    uint64_t until_ns = time_after(clock_now_ns(), wait_ns);
    /* Where every replica is short-lived, nobody else will take the snapshot. */
    if (machine->is_open && wait_ns > 0) {
        machine->is_in_call = true;
        snapshots_hurry(&machine->snapshots);
        machine_tend(machine, min_u64(wait_ns, TURN_WAIT_NS));
    }
    snapshots_finish(&machine->snapshots,
                     until_ns == BATON_FOREVER ? until_ns : time_left(until_ns, clock_now_ns()));
    if (machine->epoll >= 0)
        close(machine->epoll);
    baton_close(machine->snapshots.save.client);
    baton_reader_close(machine->reader);
    baton_close(machine->client);
    if (machine->password != NULL)
        explicit_bzero(machine->password, strlen(machine->password));
    free(machine->password);
    free(machine->user);
    free(machine);
}

const char *baton_machine_message(const struct baton_machine *machine)
{
    return baton_message(machine != NULL ? machine->client : NULL);
}

enum baton_code baton_machine_sync(struct baton_machine *machine)
{
    if (machine_enter(machine) != BATON_OK)
        return BATON_INVALID;
    enum baton_code code = replica_check_in(machine);
    return machine_leave(machine, code == BATON_OK ? catch_up(machine) : code);
}

/* BATON_OK is said only of a state that is whole. */
static enum baton_code step(struct baton_machine *machine, uint64_t until_ns)
{
    enum baton_code code = replica_step(machine, until_ns);
    while (code == BATON_OK && (machine->fell_behind || machine->needs_restore ||
                                !machine->reader->has_bound || !machine->reader->confirmed))
        code = replica_step(machine, until_ns);
    return code;
}

static enum baton_code apply(struct baton_machine *machine, uint64_t wait_ns)
{
    uint64_t now_ns = clock_now_ns();
    uint64_t until_ns = time_after(now_ns, wait_ns);
    for (;; now_ns = clock_now_ns()) {
        uint64_t pause_ns = min_u64(until_ns, now_ns + TEND_EVERY_NS);
        enum baton_code code = step(machine, pause_ns);
        if (code == BATON_OK || code == BATON_AGAIN)
            machine_tend(machine, min_u64(time_left(until_ns, clock_now_ns()), TURN_WAIT_NS));
        if (code != BATON_AGAIN || pause_ns == until_ns)
            return code;
    }
}

enum baton_code baton_machine_apply(struct baton_machine *machine, uint64_t wait_ns)
{
    if (machine_enter(machine) != BATON_OK)
        return BATON_INVALID;
    enum baton_code code = apply(machine, wait_ns);
    /* A caller with nothing to collect does not collect, and the handle's sockets need serving. */
    if (code == BATON_AGAIN && pipeline_uncollected(&machine->client->session.pipeline) == 0)
        progress_rest(machine->client);
    return machine_leave(machine, code);
}

static bool watch(int epoll, int descriptor)
{
    struct epoll_event event = {.events = EPOLLIN};
    return descriptor >= 0 && epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

/* A reader that waits has a timer running, so snapshots need none of their own. */
int baton_machine_fd(struct baton_machine *machine)
{
    if (machine == NULL || !machine->is_open)
        return -1;
    if (machine->epoll >= 0)
        return machine->epoll;
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    if (epoll >= 0 && watch(epoll, baton_fd(machine->client)) &&
        watch(epoll, baton_reader_fd(machine->reader)))
        return machine->epoll = epoll;
    if (epoll >= 0)
        close(epoll);
    handle_fail(machine->client, BATON_NO_RESOURCES, "cannot make a descriptor for the event loop");
    return -1;
}

const struct baton_machine_status *baton_machine_get_status(struct baton_machine *machine)
{
    if (machine == NULL || !machine->is_open)
        return NULL;
    const struct snapshots *snapshots = &machine->snapshots;
    machine->status.applied = machine->needs_restore ? 0 : machine->reader->next - 1;
    machine->status.saved = snapshots->saved;
    machine->status.saving = snapshots->stage == SNAPSHOT_SAVING;
    machine->status.trouble = snapshots->trouble.text;
    return &machine->status;
}
