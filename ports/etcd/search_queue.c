#include "ports/etcd/search_queue.h"

/* One user's short or long ones. */
struct queue_of_user {
    TAILQ_HEAD(, search) waiting;
    size_t served;
    bool is_long;
    TAILQ_ENTRY(queue_of_user) siblings;
};

static struct {
    struct queue_of_user queues[MAX_USERS + 1][2];
    TAILQ_HEAD(, queue_of_user) turns; /* those in which any wait */
    size_t long_served;
} all;

void search_queue_open(void)
{
    TAILQ_INIT(&all.turns);
}

static bool compares_range(struct kv_span ops)
{
    for (size_t at = 0; at < ops.length;) {
        const struct kv_op *op = (const void *)((const uint8_t *)ops.data + at);
        if (op->kind == KV_OP_COMPARE && op->other_length > op->value_length)
            return true;
        at += kv_op_bytes(op);
    }
    return false;
}

static bool can_take_long(const struct search *search)
{
    switch (search->query.kind) {
    case KV_QUERY_RANGE:
        return search->bounds.end.length > 0;
    case KV_QUERY_PATH:
        return compares_range(search->bounds.key);
    case KV_QUERY_HOLDER: /* a contender is a writer, whom the others must trust anyway */
        return search->query.number == 0;
    default:
        return search->query.kind == KV_QUERY_WATCH;
    }
}

void search_queue_add(struct search *search)
{
    bool is_long = can_take_long(search);
    struct queue_of_user *queue = &all.queues[search->call->rights.user][is_long];
    if (TAILQ_EMPTY(&queue->waiting)) {
        TAILQ_INIT(&queue->waiting);
        TAILQ_INSERT_TAIL(&all.turns, queue, siblings);
    }
    queue->is_long = is_long;
    TAILQ_INSERT_TAIL(&queue->waiting, search, siblings);
    search->queue = queue;
    search->is_served = false;
    search->since_ms = turn_now_ms();
}

static void stop_waiting(struct search *search)
{
    struct queue_of_user *queue = search->queue;
    TAILQ_REMOVE(&queue->waiting, search, siblings);
    if (TAILQ_EMPTY(&queue->waiting))
        TAILQ_REMOVE(&all.turns, queue, siblings);
}

void search_queue_remove(struct search *search)
{
    struct queue_of_user *queue = search->queue;
    if (search->is_served) {
        queue->served--;
        all.long_served -= queue->is_long;
    } else {
        stop_waiting(search);
    }
    search->queue = NULL;
}

struct search *search_queue_take(void)
{
    struct queue_of_user *queue = TAILQ_FIRST(&all.turns);
    while (queue != NULL && queue->is_long &&
           (queue->served == USER_LONG_LANES || all.long_served == LONG_LANES))
        queue = TAILQ_NEXT(queue, siblings);
    if (queue == NULL)
        return NULL;
    TAILQ_REMOVE(&all.turns, queue, siblings);
    TAILQ_INSERT_TAIL(&all.turns, queue, siblings);
    struct search *search = TAILQ_FIRST(&queue->waiting);
    stop_waiting(search);
    search->is_served = true;
    queue->served++;
    all.long_served += queue->is_long;
    return search;
}

struct search *search_queue_overdue(uint64_t before_ms)
{
    struct queue_of_user *queue = TAILQ_FIRST(&all.turns);
    while (queue != NULL && TAILQ_FIRST(&queue->waiting)->since_ms >= before_ms)
        queue = TAILQ_NEXT(queue, siblings);
    return queue != NULL ? TAILQ_FIRST(&queue->waiting) : NULL;
}
