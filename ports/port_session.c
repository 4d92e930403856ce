#include "ports/port_session.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void on_events(void *context, unsigned events)
{
    struct port_session *session = context;
    session->ended |= (events & SESSION_CLOSE) != 0;
    session->news(session->context);
}

static struct queued_session *add_to_queue(struct session_queue *queue, const struct caller *caller,
                                           struct port_session *session, struct error *error)
{
    uint8_t *memory = mmap(NULL, SESSION_BYTES, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        error_system(error, "cannot map a session's memory");
        return NULL;
    }
    /* With huge pages, a session's first request would cost megabytes. */
    (void)madvise(memory, SESSION_BYTES, MADV_NOHUGEPAGE);
    struct session_client client = {
        .memory = memory,
        .socket = -1,
        .caller = caller != NULL ? *caller : (struct caller){.user = geteuid(), .pid = getpid()},
        .shared = caller == NULL,
    };
    return session_queue_add(queue, &client, on_events, session, error);
}

struct port_session *port_session_open(struct session_queue *queue, const struct caller *caller,
                                       void (*news)(void *context), void *context,
                                       struct error *error)
{
    struct port_session *session = malloc(sizeof *session);
    if (session == NULL) {
        error_set(error, "out of memory");
        return NULL;
    }
    struct queued_session *queued = add_to_queue(queue, caller, session, error);
    if (queued == NULL) {
        free(session);
        return NULL;
    }
    struct session_page *page = (struct session_page *)queued->client.memory;
    uint8_t *queues = queued->client.memory + SESSION_PAGE_BYTES;
    *session = (struct port_session){
        .page = page,
        .requests = queue_end(&page->requests, queues, SESSION_QUEUE_BYTES),
        .replies = queue_end(&page->replies, queues + SESSION_QUEUE_BYTES, SESSION_QUEUE_BYTES),
        .news = news,
        .context = context,
        .queue = queue,
        .queued = queued,
    };
    return session;
}

void port_session_close(struct port_session *session)
{
    session_queue_to_member(session->queue, session->queued, SESSION_CLOSE);
    free(session);
}

void port_session_ring(struct port_session *session)
{
    if (atomic_exchange(&session->page->member_asleep, 0) != 0)
        session_queue_to_member(session->queue, session->queued, SESSION_DOORBELL);
}

void port_session_publish(struct port_session *session)
{
    queue_publish(&session->requests);
    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&session->page->member_asleep, memory_order_relaxed) != 0)
        port_session_ring(session);
}

bool port_session_listen(struct port_session *session)
{
    atomic_store_explicit(&session->page->client_asleep, 1, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);
    return queue_waiting(&session->replies) == 0;
}
