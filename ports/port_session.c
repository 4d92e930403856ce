#include "ports/port_session.h"

#include <sys/mman.h>
#include <unistd.h>

static void on_events(void *context, unsigned events)
{
    struct port_session *session = context;
    if ((events & SESSION_CLOSE) != 0)
        session->link.state = LINK_ENDED;
    session->news(session->context);
}

int port_session_open(struct port_session *session, struct session_queue *queue,
                      const struct caller *caller, struct error *error)
{
    enum session_kind kind = caller != NULL ? SESSION_REMOTE : SESSION_OF_PORT;
    if (session_queue_find_room(queue, &kind, caller != NULL && caller->is_operator, error) != 0)
        return -1;
    uint8_t *memory = mmap(NULL, SESSION_BYTES, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return error_system(error, "cannot map a session's memory");
    /* With huge pages, a session's first request would cost megabytes. */
    (void)madvise(memory, SESSION_BYTES, MADV_NOHUGEPAGE);
    struct session_client client = {
        .memory = memory,
        .socket = -1,
        .caller = caller != NULL
                      ? *caller
                      : (struct caller){.user = geteuid(), .pid = getpid(), .privileged = true},
        .kind = kind,
    };
    session->queue = queue;
    session->queued = session_queue_add(queue, &client, on_events, session, error);
    if (session->queued == NULL)
        return -1;
    link_open(&session->link, (struct session_page *)memory, memory + SESSION_PAGE_BYTES,
              SESSION_QUEUE_BYTES);
    return 0;
}

void port_session_close(struct port_session *session)
{
    session_queue_to_member(session->queue, session->queued, SESSION_CLOSE);
    session->queued = NULL;
    link_reset(&session->link);
}

void port_session_ring(struct link *link)
{
    struct port_session *session = (struct port_session *)link;
    if (atomic_exchange(&link->page->member_asleep, 0) != 0)
        session_queue_to_member(session->queue, session->queued, SESSION_DOORBELL);
}

/* The fence pairs with the member's: either it sees that we wait, or we see its replies. */
bool port_session_listen(struct port_session *session)
{
    atomic_store_explicit(&session->link.page->client_asleep, 1, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);
    return queue_waiting(&session->link.replies) == 0;
}
