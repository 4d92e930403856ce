#include "fabric/verbs/link.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "common/base/text.h"

static int make_pair(const struct verbs_link *link, enum verbs_pair_use use,
                     struct verbs_pair *pair, struct error *error)
{
    if (verbs_pair_create(pair, &link->local->adapter, use, error) != 0)
        return -1;
    errno = verbs_pair_bind(pair, &link->path.local);
    if (errno == 0)
        return 0;
    verbs_adapter_error(&link->local->adapter, "bind a queue pair to its port", error);
    verbs_pair_destroy(pair);
    return -1;
}

/* Gives an idle link its buffers and a bound control queue pair. */
static int open_link(struct verbs_link *link, struct error *error)
{
    const struct verbs_adapter *adapter = &link->local->adapter;
    uint32_t places = verbs_writer_places(adapter->sizes.send_depth);
    size_t control_bytes = verbs_control_buffer_bytes(adapter->sizes.receive_depth);
    link->path.local = link->local->route;
    link->buffer_bytes = control_bytes + places * sizeof(struct verbs_place);
    uint8_t *pages =
        mmap(NULL, link->buffer_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return error_system(error, "cannot allocate message buffers");
    link->buffers = pages;
    link->registered =
        ibv_reg_mr(adapter->domain, pages, link->buffer_bytes, IBV_ACCESS_LOCAL_WRITE);
    if (link->registered == NULL)
        return verbs_adapter_error(adapter, "register message buffers", error);

    link->control = (struct verbs_control){.peer = link->peer,
                                           .depth = adapter->sizes.receive_depth,
                                           .buffers_key = link->registered->lkey};
    link->writer = (struct verbs_writer){.peer = link->peer,
                                         .adapter = adapter,
                                         .places = (void *)(pages + control_bytes),
                                         .place_mask = places - 1,
                                         .buffers_key = link->registered->lkey};
    if (make_pair(link, VERBS_PAIR_CONTROL, &link->control.pair, error) != 0 ||
        make_pair(link, VERBS_PAIR_LOG, &link->spare, error) != 0)
        return -1;
    verbs_control_start(&link->control, pages);
    return 0;
}

/* Sends over the set-up channel. */
static void tell(const struct verbs_link *link, const void *message, size_t length)
{
    const struct fabric_options *options = &link->local->options;
    options->send_setup(options->context, link->peer, message, length);
}

static void tell_header(const struct verbs_link *link, enum verbs_wire_kind kind)
{
    struct verbs_header header = verbs_header_of(kind);
    tell(link, &header, sizeof header);
}

static void stop_searching(struct verbs_link *link)
{
    verbs_call_close(&link->call);
    verbs_resolver_cancel(&link->resolver, link->local->epoll_fd);
}

void verbs_link_fail(struct verbs_link *link, const char *why)
{
    if (link->state == VERBS_LINK_FAILED || link->state == VERBS_LINK_DOWN)
        return;
    link->state = VERBS_LINK_FAILED;
    error_set(&link->why, "%s", why);
    stop_searching(link);
}

void verbs_link_detach(struct verbs_link *link)
{
    verbs_grant_close(&link->grant);
    verbs_writer_abandon(&link->writer);
    verbs_pair_destroy(&link->control.pair);
    verbs_pair_destroy(&link->spare);
    stop_searching(link);
    if (link->registered != NULL)
        ibv_dereg_mr(link->registered);
    link->registered = NULL;
}

void verbs_link_close(struct verbs_link *link)
{
    verbs_link_detach(link);
    if (link->buffers != NULL)
        munmap(link->buffers, link->buffer_bytes);
    *link = (struct verbs_link){.peer = link->peer, .local = link->local};
}

union message {
    struct verbs_header header;
    struct verbs_hello hello;
    struct verbs_invitation invitation;
    struct verbs_no_call no_call;
};

static bool is_caller(const struct verbs_link *link)
{
    return link->local->options.self < link->peer;
}

static bool may_use_tcp(const struct verbs_link *link)
{
    return (link->methods & link->hello.methods & VERBS_BY_TCP) != 0;
}

static void prove_if_ready(struct verbs_link *link)
{
    if (link->state != VERBS_LINK_WAITING || !link->peer_ready)
        return;
    verbs_call_close(&link->call);
    link->state = VERBS_LINK_PROVING;
    verbs_control_read(&link->control, link->hello.proof, VERBS_PROOF_BYTES);
}

static int connect_control(struct verbs_link *link, struct error *error)
{
    errno = verbs_pair_connect(&link->control.pair, &link->path, link->hello.control,
                               IBV_ACCESS_REMOTE_READ);
    if (errno != 0)
        return error_system(error, "%s cannot reach the peer's RDMA port from GID %u",
                            link->path.local.device, link->path.local.gid_index);
    link->state = VERBS_LINK_WAITING;
    tell_header(link, VERBS_WIRE_READY);
    prove_if_ready(link);
    return 0;
}

/* Only on hearing from the peer, so that on RoCE its Ethernet address is known. */
static int get_ready(struct verbs_link *link, struct error *error)
{
    if (link->by_manager && !link->call.has_course)
        return error_set(error, "rdma_cm: the peer's call was lost");
    verbs_path_settle(&link->path, &link->hello.port, link->by_manager ? &link->call.record : NULL);
    if (link->by_manager || (!link->path.local.aside && link->hello.port.aside == 0))
        return connect_control(link, error);
    link->state = VERBS_LINK_RESOLVING;
    return verbs_resolver_start(&link->resolver, &link->path, link->local->epoll_fd, error);
}

static int finish_resolving(struct verbs_link *link, struct error *error)
{
    int cause = verbs_resolver_result(&link->resolver);
    if (cause == EINPROGRESS)
        return 0;
    verbs_resolver_cancel(&link->resolver, link->local->epoll_fd);
    if (cause != 0)
        return error_set(error, "%s cannot find the peer's Ethernet address from GID %u: %s",
                         link->path.local.device, link->path.local.gid_index, strerror(cause));
    return connect_control(link, error);
}

static int give_up_call(struct verbs_link *link, const char *why, struct error *error)
{
    verbs_call_close(&link->call);
    link->by_manager = false;
    return may_use_tcp(link) ? 0 : error_set(error, "rdma_cm: %s", why);
}

/* The caller alone decides that a call has failed, so that the two ends cannot disagree. */
static void lose_call(struct verbs_link *link, const char *why)
{
    if (link->state != VERBS_LINK_CALLING || !is_caller(link)) {
        verbs_call_close(&link->call);
        return;
    }
    struct verbs_no_call message = {.header = verbs_header_of(VERBS_WIRE_NO_CALL)};
    text_append(message.why, sizeof message.why, "%s", why);
    tell(link, &message, sizeof message);
    struct error error;
    if (give_up_call(link, why, &error) != 0)
        verbs_link_fail(link, error.text);
}

static int check_hello(const struct verbs_link *link, struct error *error)
{
    const struct verbs_hello *hello = &link->hello;
    if (hello->port.mtu < IBV_MTU_256 || hello->port.type > IBV_GID_TYPE_ROCE_V2 ||
        hello->receive_depth < VERBS_MIN_RECEIVE_DEPTH)
        return error_set(error, "the peer's RDMA port is of an unknown kind");
    if (hello->port.type != link->path.local.type)
        return error_set(error, "this end uses %s, and the peer %s: check [verbs] on both",
                         verbs_route_kind(link->path.local.type),
                         verbs_route_kind(hello->port.type));
    if ((link->methods & hello->methods) != 0)
        return 0;
    if (link->methods == VERBS_BY_MANAGER)
        return error_set(error, "this end has `connect = rdma_cm`, which the peer cannot use: %s",
                         hello->no_manager);
    return error_set(error, "the peer has `connect = rdma_cm`, which this end cannot use: %s",
                     link->local->no_manager.text);
}

static int answer_hello(struct verbs_link *link, struct error *error)
{
    if (check_hello(link, error) != 0)
        return -1;
    link->control.window =
        verbs_message_window((uint32_t)min_u64(link->control.depth, link->hello.receive_depth));
    link->by_manager = (link->methods & link->hello.methods & VERBS_BY_MANAGER) != 0;
    if (!link->by_manager)
        return get_ready(link, error);

    link->state = VERBS_LINK_CALLING;
    link->call.own_pair_number = link->control.pair.end.number;
    link->call.peer_pair_number = link->hello.control.number;
    if (is_caller(link))
        return 0;
    verbs_call_invite(&link->call, &link->local->manager);
    tell(link, &link->call.invitation, sizeof link->call.invitation);
    return 0;
}

int verbs_link_connect(struct verbs_link *link, struct error *error)
{
    if (open_link(link, error) != 0)
        return -1;
    const struct verbs_local *local = link->local;
    const struct verbs_route *route = &link->path.local;
    const struct verbs_adapter *adapter = &local->adapter;
    link->methods = (local->manager.channel != NULL ? VERBS_BY_MANAGER : 0U) |
                    (local->options.verbs.connect != CONNECT_RDMA_CM ? VERBS_BY_TCP : 0U);
    struct verbs_hello hello = {
        .header = verbs_header_of(VERBS_WIRE_HELLO),
        .port = {.lid = route->lid, .type = (uint8_t)route->type, .mtu = (uint8_t)route->mtu},
        .control = link->control.pair.end,
        .beacon = {.address = (uintptr_t)adapter->beacon->addr, .key = adapter->beacon->rkey},
        .proof = {.address = (uintptr_t)adapter->proof->addr, .key = adapter->proof->rkey},
        .receive_depth = adapter->sizes.receive_depth,
        .methods = link->methods,
    };
    hello.port.aside = route->aside;
    memcpy(hello.port.gid, route->gid.raw, sizeof hello.port.gid);
    text_append(hello.no_manager, sizeof hello.no_manager, "%s", local->no_manager.text);
    link->state = VERBS_LINK_GREETING;
    tell(link, &hello, sizeof hello);
    return link->has_hello ? answer_hello(link, error) : 0;
}

/* A peer's words go to the log. */
static const char *tame(char words[VERBS_WORDS_BYTES])
{
    words[VERBS_WORDS_BYTES - 1] = '\0';
    for (char *letter = words; *letter != '\0'; letter++)
        if (*letter < ' ' || *letter > '~')
            *letter = '.';
    return words;
}

static int take_hello(struct verbs_link *link, const struct verbs_hello *hello, struct error *error)
{
    link->hello = *hello;
    link->has_hello = true;
    tame(link->hello.no_manager);
    return link->state == VERBS_LINK_GREETING ? answer_hello(link, error) : 0;
}

static int take_ready(struct verbs_link *link, struct error *error)
{
    link->peer_ready = true;
    if (link->state == VERBS_LINK_CALLING)
        return get_ready(link, error);
    prove_if_ready(link);
    return 0;
}

static int take(struct verbs_link *link, union message *message, size_t length, struct error *error)
{
    bool calling = link->state == VERBS_LINK_CALLING;
    unsigned kind = message->header.kind;
    if (kind == VERBS_WIRE_HELLO && length >= sizeof message->hello && !link->has_hello)
        return take_hello(link, &message->hello, error);
    if (kind == VERBS_WIRE_INVITATION && length >= sizeof message->invitation && calling &&
        is_caller(link) && link->by_manager && link->call.id == NULL) {
        struct error failure;
        link->call.invitation = message->invitation;
        if (verbs_call_dial(&link->call, &link->local->manager, &failure) != 0)
            lose_call(link, failure.text);
        return 0;
    }
    if (kind == VERBS_WIRE_NO_CALL && length >= sizeof message->no_call && calling &&
        !is_caller(link))
        return give_up_call(link, tame(message->no_call.why), error) ? -1 : get_ready(link, error);
    if (kind == VERBS_WIRE_READY && !link->peer_ready &&
        (calling || link->state == VERBS_LINK_RESOLVING || link->state == VERBS_LINK_WAITING))
        return take_ready(link, error);
    if (kind == VERBS_WIRE_PROVED && link->state == VERBS_LINK_PROVING && !link->peer_proved) {
        link->peer_proved = true;
        return 0;
    }
    return error_set(error, "the peer's set-up message is malformed or out of turn");
}

int verbs_link_setup(struct verbs_link *link, const void *bytes, size_t length, struct error *error)
{
    union message message;
    if (length < sizeof message.header)
        return error_set(error, "the peer's set-up message is too short");
    memcpy(&message, bytes, min_u64(length, sizeof message));
    if (message.header.version != VERBS_WIRE_VERSION)
        return error_set(error, "the peer's verbs fabric speaks version %u, and this one %d",
                         message.header.version, VERBS_WIRE_VERSION);
    return take(link, &message, length, error);
}

void verbs_link_hear(struct verbs_link *link, const struct verbs_cm_event *cm_event)
{
    struct error error;
    if (verbs_call_advance(&link->call, cm_event, &error) != 0)
        lose_call(link, error.text);
    else if (cm_event->kind == RDMA_CM_EVENT_CONNECT_RESPONSE && get_ready(link, &error) != 0)
        verbs_link_fail(link, error.text);
}

void verbs_link_check(struct verbs_link *link, uint64_t now_ns)
{
    struct error error;
    if (link->call.deadline_ns != 0 && now_ns >= link->call.deadline_ns) {
        error_set(&error, "the call had no answer in %d s", VERBS_CALL_PATIENCE_S);
        lose_call(link, error.text);
    } else if (link->state == VERBS_LINK_RESOLVING && finish_resolving(link, &error) != 0) {
        verbs_link_fail(link, error.text);
    }
}

/* A link that cannot make a queue pair is of no use, and its failure tells the operator why. */
bool verbs_link_have_spare(struct verbs_link *link)
{
    struct error error;
    if (link->state != VERBS_LINK_UP)
        return false;
    if (link->spare.qp != NULL || make_pair(link, VERBS_PAIR_LOG, &link->spare, &error) == 0)
        return true;
    verbs_link_fail(link, error.text);
    return false;
}

void verbs_link_complete(struct verbs_link *link, const struct ibv_wc *completion)
{
    if (verbs_work_kind(completion->wr_id) == VERBS_WORK_WRITE)
        verbs_writer_complete(&link->writer, completion);
    else
        verbs_control_complete(&link->control, completion);
}

/* Left to next(), since an owner that is about to sleep would not expect a message to carry. */
static void announce_proof(struct verbs_link *link)
{
    link->control.has_read = false;
    link->proved = true;
    tell_header(link, VERBS_WIRE_PROVED);
}

/* Our read shows that large packets come in, and only the peer's that they go out. */
static bool is_proved(const struct verbs_link *link)
{
    return link->state == VERBS_LINK_PROVING && link->proved && link->peer_proved;
}

bool verbs_link_has_event(const struct verbs_link *link)
{
    const struct verbs_control *control = &link->control;
    if (link->state == VERBS_LINK_IDLE || link->state == VERBS_LINK_DOWN)
        return false;
    return verbs_writer_has_event(&link->writer) || control->has_read || is_proved(link) ||
           (link->state == VERBS_LINK_UP && verbs_control_has_message(control)) ||
           control->failure[0] != '\0' || link->state == VERBS_LINK_FAILED;
}

static void take_failure(struct verbs_link *link, struct fabric_event *event)
{
    bool unproved = link->state == VERBS_LINK_PROVING && !link->proved;
    verbs_link_fail(link, link->control.failure);
    if (unproved)
        text_append(link->why.text, sizeof link->why.text,
                    ". Check that the network passes RDMA packets of %u bytes, or lower mtu under "
                    "[verbs]",
                    verbs_mtu_bytes(link->path.record.mtu));
    verbs_writer_abandon(&link->writer);
    link->state = VERBS_LINK_DOWN;
    event->kind = FABRIC_LINK_DOWN;
    event->why = link->why.text;
}

bool verbs_link_next(struct verbs_link *link, struct fabric_event *event)
{
    struct verbs_control *control = &link->control;
    if (link->state == VERBS_LINK_UP && control->released != control->taken)
        verbs_control_release(control);
    if (link->state == VERBS_LINK_PROVING && control->has_read)
        announce_proof(link);
    if (!verbs_link_has_event(link))
        return false;

    *event = (struct fabric_event){.peer = link->peer};
    if (verbs_writer_has_event(&link->writer)) {
        verbs_writer_take_event(&link->writer, event);
    } else if (is_proved(link)) {
        link->state = VERBS_LINK_UP;
        event->kind = FABRIC_LINK_UP;
    } else if (link->state == VERBS_LINK_UP && control->has_read) {
        control->has_read = false;
        beacon_report(&control->read->beacon, link->beat, event);
    } else if (link->state == VERBS_LINK_UP && verbs_control_has_message(control)) {
        event->kind = FABRIC_MESSAGE;
        event->data = verbs_control_take(control, &event->length);
    } else {
        take_failure(link, event);
    }
    return true;
}
