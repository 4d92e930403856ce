#include "client/handle.h"

#include <stdlib.h>
#include <sys/random.h>

#include "common/base/clock.h"
#include "net/tls.h"

#define OPEN_FLAGS (BATON_OPEN_PINNED | BATON_OPEN_NETWORK | BATON_OPEN_OPERATOR)
#define DEFAULT_TIMEOUT_NS (5 * SECOND)
#define FETCH_LIST_NS (250 * MILLISECOND) /* most often, the member is simply down */

_Static_assert(BATON_MAX_ENTRY_BYTES == MAX_ENTRY_BYTES, "the public limit is the real one");
_Static_assert(HANDLE_OPERATIONS <= SESSION_MAX_IN_FLIGHT, "a member takes them all at once");

const char *baton_version(void)
{
    return PACKAGE_VERSION;
}

bool copy_options(void *ours, size_t our_size, const void *theirs)
{
    if (theirs == NULL)
        return true;
    size_t their_size;
    memcpy(&their_size, theirs, sizeof their_size);
    if (their_size < sizeof their_size)
        return false;
    for (size_t i = our_size; i < their_size; i++) {
        if (((const uint8_t *)theirs)[i] != 0)
            return false;
    }
    memcpy(ours, theirs, min_u64(our_size, their_size));
    return true;
}

static int open_pipeline(struct baton *client)
{
    struct pipeline_options options = {
        .slots = malloc(SESSION_MAX_IN_FLIGHT * sizeof(struct operation *)),
        .slot_count = SESSION_MAX_IN_FLIGHT,
        .held = {malloc(SESSION_QUEUE_BYTES), SESSION_QUEUE_BYTES},
    };
    ssize_t drawn = 0;
    while (options.producer == 0 && drawn >= 0)
        drawn = getrandom(&options.producer, sizeof options.producer, 0);
    pipeline_init(&client->session.pipeline, options);
    if (drawn < 0)
        return error_system(&client->message, "cannot draw a producer id");
    client->operations = malloc(HANDLE_OPERATIONS * sizeof *client->operations);
    if (options.slots == NULL || options.held.bytes == NULL || client->operations == NULL)
        return error_set(&client->message, "out of memory");
    return 0;
}

/* Asks any member for the list, with a handle of its own. False if none gave one. */
static bool fetch_list(struct baton *client, uint64_t deadline_ns)
{
    struct baton *other = calloc(1, sizeof *other);
    if (other == NULL)
        return false;
    dialer_init(&other->dialer, &other->session.route, &client->config, NO_MEMBER);
    other->dialer.network_only = client->dialer.network_only;
    other->dialer.identification = client->dialer.identification;
    for (size_t i = 0; i < MAX_MEMBERS; i++)
        other->dialer.transports[i].is_operators = client->is_operators;
    other->config.timeout_ns = client->config.timeout_ns;
    other->open = dialer_connect(&other->dialer, deadline_ns);
    other->session.timeout_ns = time_left(deadline_ns, clock_now_ns());
    const struct baton_status *status;
    if (baton_get_status(other, &status) == BATON_OK)
        dialer_learn(&client->dialer, &other->view.report.configuration);
    if (!other->open)
        dialer_close(&other->dialer);
    baton_close(other);
    return client->dialer.directory.version != 0;
}

/* The file may lack the pinned member, or have the address of an earlier one with its index. */
static bool find_pinned(struct baton *client, uint64_t deadline_ns)
{
    struct dialer *dialer = &client->dialer;
    uint64_t now_ns = clock_now_ns();
    bool is_filed = dialer->wanted != 0;
    if (now_ns >= deadline_ns || dialer_why_unconnected(dialer) == BATON_DENIED ||
        (is_filed && client->config.fabric == FABRIC_SHM))
        return false;
    const struct directory *directory = &dialer->directory;
    return fetch_list(client,
                      is_filed ? min_u64(deadline_ns, now_ns + FETCH_LIST_NS) : deadline_ns) &&
           has_member(directory->listed.members, dialer->pinned) &&
           !configuration_agrees_on(&directory->listed, &directory->filed, dialer->pinned) &&
           dialer_connect(dialer, deadline_ns);
}

static enum baton_code refuse_pin(struct baton *client, int pinned, const char *more)
{
    return handle_fail(client, BATON_INVALID, "%s lists no member %d%s", client->config.path,
                       pinned, more);
}

static enum baton_code connect_handle(struct baton *client, int pinned,
                                      const struct baton_options *options)
{
    struct dialer *dialer = &client->dialer;
    uint64_t deadline_ns = time_after(clock_now_ns(), client->session.timeout_ns);
    dialer_init(dialer, &client->session.route, &client->config, pinned);
    if (identification_take(&dialer->identification, options->user, options->password,
                            &client->message) != 0) {
        dialer_close(dialer);
        return BATON_INVALID;
    }
    /* The first connection may be wanted only when a member dies, and then every moment counts. */
    if (client->config.fabric != FABRIC_SHM)
        tls_prepare();
    /* At the Unix socket, everybody is an admin. */
    dialer->network_only =
        (options->flags & BATON_OPEN_NETWORK) != 0 || dialer->identification.user[0] != '\0';
    for (size_t i = 0; i < MAX_MEMBERS; i++) {
        dialer->transports[i].wants_ring = client->reading;
        dialer->transports[i].is_operators = client->is_operators;
    }
    client->open = dialer_connect(dialer, deadline_ns) ||
                   (pinned != NO_MEMBER && find_pinned(client, deadline_ns));
    if (dialer->wanted == 0) {
        dialer_close(dialer);
        client->open = false;
        return refuse_pin(client, pinned,
                          dialer->directory.version != 0
                              ? ", and nor does the cluster"
                              : ", and no member could be asked for the cluster's list");
    }
    enum baton_code code = dialer_why_unconnected(dialer);
    client->open |= client->watching && code == BATON_UNREACHABLE;
    if (client->open)
        return BATON_OK;
    if (code == BATON_BAD_CONFIG)
        handle_fail(client, code,
                    "%s lists no member of the cluster that runs in its runtime_dir. Use that "
                    "cluster's file, or give this one another name under [cluster]. Tried:",
                    client->config.path);
    else
        error_set(&client->message, "%s. Tried:",
                  code == BATON_UNREACHABLE && dialer_found_crowd(dialer) ? TOO_MANY_CLIENTS
                                                                          : baton_code_text(code));
    handle_add_sockets(client);
    dialer_close(&client->dialer);
    return code;
}

enum baton_code handle_open(struct baton *client, const struct baton_options *options)
{
    struct baton_options chosen = {0};
    if (!copy_options(&chosen, sizeof chosen, options) || (chosen.flags & ~OPEN_FLAGS) != 0)
        return handle_fail(client, BATON_INVALID, "baton_options has a bad size, field or flag");
    if (config_load(&client->config, chosen.hosts_file, &client->message) < 0)
        return BATON_BAD_CONFIG;
    bool pinned = (chosen.flags & BATON_OPEN_PINNED) != 0;
    if (pinned && (chosen.node < 0 || chosen.node >= MAX_MEMBERS))
        return refuse_pin(client, chosen.node, "");
    if (open_pipeline(client) < 0)
        return BATON_NO_RESOURCES;

    client->session.timeout_ns = chosen.timeout_ns != 0 ? chosen.timeout_ns : DEFAULT_TIMEOUT_NS;
    client->session.pinned = pinned;
    client->is_operators = (chosen.flags & BATON_OPEN_OPERATOR) != 0;
    client->spins = client->config.poll != POLL_EVENT;
    return connect_handle(client, pinned ? chosen.node : NO_MEMBER, &chosen);
}

void handle_close(struct baton *client)
{
    if (client->open)
        dialer_close(&client->dialer);
    free(client->session.pipeline.options.slots);
    free(client->session.pipeline.options.held.bytes);
    free(client->operations);
    free(client->batch);
    keys_free(&client->lookup, &client->keys);
    free(client->machines);
}

enum baton_code baton_open(const struct baton_options *options, struct baton **client)
{
    if (client == NULL)
        return BATON_INVALID;
    *client = calloc(1, sizeof **client);
    return *client != NULL ? handle_open(*client, options) : BATON_NO_RESOURCES;
}

void baton_close(struct baton *client)
{
    if (client != NULL)
        handle_close(client);
    free(client);
}

const char *baton_message(const struct baton *client)
{
    return client != NULL ? client->message.text : baton_code_text(BATON_NO_RESOURCES);
}

int baton_fd(struct baton *client)
{
    if (!handle_is_open(client))
        return -1;
    int descriptor = dialer_descriptor(&client->dialer);
    if (descriptor < 0)
        handle_fail(client, BATON_NO_RESOURCES, "cannot make a descriptor for the event loop");
    return descriptor;
}
