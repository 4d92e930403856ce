#include "ports/etcd/turn.h"

/* Peers' handshakes share this thread, and need several rounds of its loop within their time. */
#define TURN_NS (2 * MILLISECOND)
#define SLICE_NS MILLISECOND

struct port_host etcd_host;

struct agenda {
    TAILQ_HEAD(, task) tasks;
    TAILQ_ENTRY(agenda) siblings;
};

static struct {
    struct agenda agendas[TASK_OF_USER(MAX_USERS) + 1];
    TAILQ_HEAD(, agenda) busy; /* all that have tasks, but the port's */
    uv_prepare_t prepare;
    uv_idle_t awake; /* keeps the loop from sleeping while tasks are left */
} turns;

static void run_slice(struct agenda *agenda)
{
    uint64_t end_ns = TAILQ_EMPTY(&agenda->tasks) ? 0 : uv_hrtime() + SLICE_NS;
    for (struct task *task; (task = TAILQ_FIRST(&agenda->tasks)) != NULL;) {
        task_cancel(task);
        task->run(task->context);
        if (uv_hrtime() >= end_ns)
            return;
    }
}

static bool has_tasks(void)
{
    return !TAILQ_EMPTY(&turns.busy) || !TAILQ_EMPTY(&turns.agendas[TASK_OF_PORT].tasks);
}

static void run_next_user(void)
{
    struct agenda *agenda = TAILQ_FIRST(&turns.busy);
    if (agenda != NULL) {
        run_slice(agenda);
        if (!TAILQ_EMPTY(&agenda->tasks)) {
            TAILQ_REMOVE(&turns.busy, agenda, siblings);
            TAILQ_INSERT_TAIL(&turns.busy, agenda, siblings);
        }
    }
    run_slice(&turns.agendas[TASK_OF_PORT]);
}

static void on_awake(uv_idle_t *awake)
{
    uv_idle_stop(awake);
}

static void on_prepare(uv_prepare_t *prepare)
{
    (void)prepare;
    uint64_t end_ns = has_tasks() ? uv_hrtime() + TURN_NS : 0;
    while (has_tasks() && uv_hrtime() < end_ns)
        run_next_user();
    if (has_tasks())
        uv_idle_start(&turns.awake, on_awake);
}

void turns_open(const struct port_host *host)
{
    etcd_host = *host;
    TAILQ_INIT(&turns.busy);
    for (size_t i = 0; i <= TASK_OF_USER(MAX_USERS); i++)
        TAILQ_INIT(&turns.agendas[i].tasks);
    uv_idle_init(host->loop, &turns.awake);
    uv_prepare_init(host->loop, &turns.prepare);
    uv_prepare_start(&turns.prepare, on_prepare);
}

void turns_drain(void)
{
    while (has_tasks())
        run_next_user();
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
    task->planned_as = task->whose;
    struct agenda *agenda = &turns.agendas[task->whose];
    if (TAILQ_EMPTY(&agenda->tasks) && task->whose != TASK_OF_PORT)
        TAILQ_INSERT_TAIL(&turns.busy, agenda, siblings);
    TAILQ_INSERT_TAIL(&agenda->tasks, task, siblings);
}

void task_cancel(struct task *task)
{
    if (!task->is_planned)
        return;
    task->is_planned = false;
    struct agenda *agenda = &turns.agendas[task->planned_as];
    TAILQ_REMOVE(&agenda->tasks, task, siblings);
    if (TAILQ_EMPTY(&agenda->tasks) && task->planned_as != TASK_OF_PORT)
        TAILQ_REMOVE(&turns.busy, agenda, siblings);
}
