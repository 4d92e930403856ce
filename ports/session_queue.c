#include "ports/session_queue.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/wire/session_hello.h"
#include "member/member.h"

_Static_assert(CLIENT_MAX_SESSIONS + PORT_SESSIONS + OPERATOR_SESSIONS == MEMBER_MAX_SESSIONS,
               "the member has a place for each");

/* The rest of the reserve is for those that are on their way out. */
#define LASTING_OPERATORS (OPERATOR_SESSIONS / 2)

/* True if the receiver must be woken. If this was its last event, `session` may be gone by then. */
static bool post(struct session_queue *queue, enum session_direction direction,
                 struct queued_session *session, enum session_event event)
{
    if (atomic_fetch_or(&session->posted[direction].events, event) != 0)
        return false;
    struct session_list *list = &queue->lists[direction];
    struct queued_session *newest = NULL;
    do
        session->posted[direction].next = newest;
    while (!atomic_compare_exchange_weak(&list->newest, &newest, session));
    return newest == NULL;
}

static void begin_batch(struct session_queue *queue, enum session_direction direction)
{
    struct session_list *list = &queue->lists[direction];
    struct queued_session *session = atomic_exchange(&list->newest, NULL);
    while (session != NULL) {
        struct queued_session *older = session->posted[direction].next;
        session->posted[direction].next = list->batch;
        list->batch = session;
        session = older;
    }
}

static struct queued_session *take_from_batch(struct session_queue *queue,
                                              enum session_direction direction, unsigned *events)
{
    struct session_list *list = &queue->lists[direction];
    struct queued_session *session = list->batch;
    if (session == NULL)
        return NULL;
    /* In this order, since the sender may queue it again as soon as it has no events. */
    list->batch = session->posted[direction].next;
    *events = atomic_exchange(&session->posted[direction].events, 0);
    return session;
}

void session_queue_to_member(struct session_queue *queue, struct queued_session *session,
                             enum session_event event)
{
    if (event == SESSION_CLOSE)
        session->on_events = NULL;
    if (post(queue, TO_MEMBER, session, event))
        waker_ring(queue->wake_member);
}

void session_queue_to_port(struct session_queue *queue, struct queued_session *session,
                           enum session_event event)
{
    if (post(queue, TO_PORT, session, event))
        (void)eventfd_write(queue->wake_ports, 1);
}

struct queued_session *session_queue_take(struct session_queue *queue, unsigned *events)
{
    if (queue->lists[TO_MEMBER].batch == NULL)
        begin_batch(queue, TO_MEMBER);
    return take_from_batch(queue, TO_MEMBER, events);
}

void session_queue_set_capacity(struct session_queue *queue, const struct capacity *capacity)
{
    queue->limits[SESSION_LOCAL] = capacity->local_sessions;
    queue->limits[SESSION_REMOTE] = capacity->remote_sessions;
}

size_t session_queue_free_places(const struct session_queue *queue, enum session_kind kind)
{
    size_t clients = queue->counts[SESSION_LOCAL] + queue->counts[SESSION_REMOTE];
    size_t places = queue->limits[kind] - queue->counts[kind];
    bool is_clients = kind == SESSION_LOCAL || kind == SESSION_REMOTE;
    return is_clients ? min_u64(places, CLIENT_MAX_SESSIONS - clients) : places;
}

static bool has_room(const struct session_queue *queue, enum session_kind kind)
{
    return session_queue_free_places(queue, kind) > 0;
}

int session_queue_find_room(const struct session_queue *queue, enum session_kind *kind,
                            bool is_operator, struct error *error)
{
    if (is_operator && !has_room(queue, *kind))
        *kind = SESSION_RESERVED;
    return has_room(queue, *kind) ? 0 : error_set(error, TOO_MANY_CLIENTS);
}

/* The oldest make way, so that commands which hang cannot keep the next one out. */
static void thin_reserve(struct session_queue *queue)
{
    size_t newer = 0;
    struct queued_session *session = NULL;
    LIST_FOREACH(session, &queue->sessions, siblings)
    {
        if (session->client.kind != SESSION_RESERVED || newer++ < LASTING_OPERATORS ||
            session->makes_way)
            continue;
        session->makes_way = true;
        if (session->client.socket >= 0)
            (void)shutdown(session->client.socket, SHUT_RDWR);
        else
            session_queue_to_port(queue, session, SESSION_CLOSE);
    }
}

struct queued_session *session_queue_add(struct session_queue *queue,
                                         const struct session_client *client,
                                         void (*on_events)(void *context, unsigned events),
                                         void *context, struct error *error)
{
    struct queued_session *session = malloc(sizeof *session);
    if (session == NULL) {
        error_set(error, "out of memory");
        munmap(client->memory, SESSION_BYTES);
        return NULL;
    }
    *session =
        (struct queued_session){.client = *client, .on_events = on_events, .context = context};
    LIST_INSERT_HEAD(&queue->sessions, session, siblings);
    queue->counts[client->kind]++;
    session_queue_to_member(queue, session, SESSION_OPEN);
    if (client->kind == SESSION_RESERVED)
        thin_reserve(queue);
    return session;
}

/* On the main thread, because unmapping is slow. */
static void release(struct session_queue *queue, struct queued_session *session)
{
    LIST_REMOVE(session, siblings);
    queue->counts[session->client.kind]--;
    death_watch_stop(&session->death_watch);
    if (session->client.socket >= 0)
        close(session->client.socket);
    munmap(session->client.memory, SESSION_BYTES);
    free(session);
}

/* One batch a turn, so that a busy member cannot keep the loop from its sockets. */
static void on_wake(uv_poll_t *poll, int status, int ready)
{
    (void)status, (void)ready;
    struct session_queue *queue = poll->data;
    (void)eventfd_read(queue->wake_ports, &(eventfd_t){0});
    begin_batch(queue, TO_PORT);
    struct queued_session *session;
    unsigned events;
    while ((session = take_from_batch(queue, TO_PORT, &events)) != NULL) {
        if ((events & SESSION_RELEASE) != 0)
            release(queue, session);
        else if ((events & SESSION_BIND) != 0)
            death_watch_start(&session->death_watch, (struct session_page *)session->client.memory,
                              session->client.socket);
        else if (session->on_events != NULL)
            session->on_events(session->context, events);
    }
}

int session_queue_open(struct session_queue *queue, uv_loop_t *loop, struct waker *wake_member,
                       struct error *error)
{
    *queue = (struct session_queue){
        .wake_member = wake_member,
        .limits = {[SESSION_OF_PORT] = PORT_SESSIONS, [SESSION_RESERVED] = OPERATOR_SESSIONS},
        .wake_ports = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (queue->wake_ports < 0)
        return error_system(error, "cannot make an eventfd");
    int result = uv_poll_init(loop, &queue->poll, queue->wake_ports);
    if (result != 0)
        return error_set(error, "cannot start the event loop: %s", uv_strerror(result));
    queue->poll.data = queue;
    uv_poll_start(&queue->poll, UV_READABLE, on_wake);
    return 0;
}

void session_queue_close(struct session_queue *queue)
{
    struct queued_session *next = LIST_FIRST(&queue->sessions);
    while (next != NULL) {
        struct queued_session *session = next;
        next = LIST_NEXT(session, siblings);
        release(queue, session);
    }
    uv_close((uv_handle_t *)&queue->poll, NULL);
    close(queue->wake_ports);
}
