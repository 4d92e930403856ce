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

int verbs_link_open(struct verbs_link *link, struct error *error)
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

void verbs_link_tell(const struct verbs_link *link, const void *message, size_t length)
{
    const struct fabric_options *options = &link->local->options;
    options->send_setup(options->context, link->peer, message, length);
}

void verbs_link_signal(const struct verbs_link *link, enum verbs_wire_kind kind)
{
    struct verbs_header header = verbs_header_of(kind);
    verbs_link_tell(link, &header, sizeof header);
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

/* A link that cannot make a queue pair is of no use, and its failure tells the operator why. */
static bool have_spare(struct verbs_link *link)
{
    struct error error;
    if (link->state != VERBS_LINK_UP)
        return false;
    if (link->spare.qp != NULL || make_pair(link, VERBS_PAIR_LOG, &link->spare, &error) == 0)
        return true;
    verbs_link_fail(link, error.text);
    return false;
}

bool verbs_link_ask(struct verbs_link *link, struct ticket *request)
{
    if (!have_spare(link))
        return false;
    link->writer.pair = verbs_pair_take(&link->spare);
    verbs_writer_ask(&link->writer, request);
    return true;
}

bool verbs_link_grant(struct verbs_link *link, const struct ticket *request, struct ticket *answer)
{
    return verbs_grant_is_request(request) && have_spare(link) &&
           verbs_grant_open(&link->grant, verbs_pair_take(&link->spare), &link->path,
                            link->local->adapter.granted, request, answer);
}

/* Only while the peer's device has answered our last read: a host that is gone could block us. */
static void refuse_old_writer(struct verbs_link *link)
{
    if (link->state == VERBS_LINK_UP && !link->control.reading)
        verbs_grant_refuse(&link->grant, &link->path);
}

void verbs_link_revoke(struct verbs_link *link)
{
    verbs_grant_revoke(&link->grant, &link->control.pair, link->hello.control.first_psn);
    refuse_old_writer(link);
}

void verbs_link_read_beat(struct verbs_link *link)
{
    refuse_old_writer(link);
    if (have_spare(link))
        verbs_control_read(&link->control, link->hello.beacon, sizeof(struct beacon));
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
    verbs_link_signal(link, VERBS_WIRE_PROVED);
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

static void take_read(struct verbs_link *link, struct fabric_event *event)
{
    const struct beacon *copy = &link->control.read->beacon;
    link->control.has_read = false;
    if (beacon_crashed(copy)) {
        event->kind = FABRIC_CRASHED;
    } else {
        /* The owner may post the next read while it still looks at this one. */
        memcpy(link->beat, copy->beat, sizeof link->beat);
        event->kind = FABRIC_BEAT;
        event->data = link->beat;
        event->length = sizeof link->beat;
    }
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
        take_read(link, event);
    } else if (link->state == VERBS_LINK_UP && verbs_control_has_message(control)) {
        event->kind = FABRIC_MESSAGE;
        event->data = verbs_control_take(control, &event->length);
    } else {
        take_failure(link, event);
    }
    return true;
}
