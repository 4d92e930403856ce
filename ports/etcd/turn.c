#include "ports/etcd/turn.h"

/* Peers' handshakes share this thread, and need several rounds of its loop within their time. */
#define TURN_NS (2 * MILLISECOND)

struct port_host etcd_host;

static struct {
    TAILQ_HEAD(, task) planned;
    uv_prepare_t prepare;
    uv_idle_t awake; /* keeps the loop from sleeping while tasks are left */
} turns;

static bool run_next(void)
{
    struct task *task = TAILQ_FIRST(&turns.planned);
    if (task == NULL)
        return false;
    task_cancel(task);
    task->run(task->context);
    return true;
}

static void on_awake(uv_idle_t *awake)
{
    uv_idle_stop(awake);
}

static void on_prepare(uv_prepare_t *prepare)
{
    (void)prepare;
    if (TAILQ_EMPTY(&turns.planned))
        return;
    uint64_t end_ns = uv_hrtime() + TURN_NS;
    while (run_next()) {
        if (uv_hrtime() >= end_ns) {
            uv_idle_start(&turns.awake, on_awake);
            return;
        }
    }
}

void turns_open(const struct port_host *host)
{
    etcd_host = *host;
    TAILQ_INIT(&turns.planned);
    uv_idle_init(host->loop, &turns.awake);
    uv_prepare_init(host->loop, &turns.prepare);
    uv_prepare_start(&turns.prepare, on_prepare);
}

void turns_drain(void)
{
    while (run_next())
        continue;
}

void turns_close(void)
{
    turns_drain();
    uv_close((uv_handle_t *)&turns.prepare, NULL);
    uv_close((uv_handle_t *)&turns.awake, NULL);
}

void task_plan(struct task *task)
{
    if (task->is_planned)
        return;
    task->is_planned = true;
    TAILQ_INSERT_TAIL(&turns.planned, task, siblings);
}

void task_cancel(struct task *task)
{
    if (!task->is_planned)
        return;
    task->is_planned = false;
    TAILQ_REMOVE(&turns.planned, task, siblings);
}
