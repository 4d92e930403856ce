#include "client/machine/save.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "client/machine/registry.h"
#include "client/progress.h"
#include "common/base/clock.h"
#include "common/base/thread.h"

#define LOOK_NS (20 * MILLISECOND) /* at whether it has been abandoned */

/* A tenth of the usual weight: it gives way, but a busy host does not starve it. */
#define NICENESS 10

/* Others' commits queue behind a chunk, so it is small unless the leader asks for haste. */
#define LEISURELY_CHUNK_BYTES (16 * KIB)

/* A slow writer's chunk goes half full, or empty, which keeps the turn. */
#define LONGEST_FILL_NS (MACHINE_TURN_NS / 5)

static bool is_abandoned(const struct save *save)
{
    return atomic_load_explicit(&save->is_abandoned, memory_order_relaxed);
}

static enum baton_code give_up(struct save *save)
{
    error_set(&save->client->message, "it was abandoned");
    return BATON_END;
}

static void rest(const struct save *save)
{
    for (uint64_t now_ns = clock_now_ns(); now_ns < save->rested_ns && !is_abandoned(save);
         now_ns = clock_now_ns()) {
        struct timespec pause = clock_timespec(min_u64(save->rested_ns - now_ns, LOOK_NS));
        nanosleep(&pause, NULL);
    }
}

static enum baton_code take_step(struct save *save, enum machine_step step, const void *payload,
                                 size_t length)
{
    struct baton *client = save->client;
    if (is_abandoned(save))
        return give_up(save);
    struct request request = {.length = (uint32_t)length,
                              .kind = REQUEST_MACHINE,
                              .machine = {step, save->id, save->offset}};
    session_submit(&client->session, handle_prepare(client, request, payload));
    while (!progress_until(client, progress_settled, LOOK_NS)) {
        if (is_abandoned(save))
            session_give_up(&client->session);
    }
    const struct operation *operation = pipeline_pop(&client->session.pipeline);
    if (operation->outcome.status != REPLY_OK && is_abandoned(save))
        return give_up(save);
    save->rested_ns = time_after(clock_now_ns(), operation->outcome.value);
    save->capacity = operation->outcome.value > 0 ? LEISURELY_CHUNK_BYTES : sizeof save->chunk;
    return machines_outcome(client, operation, save->application->name);
}

static void send_chunk(struct save *save)
{
    rest(save);
    save->code = take_step(save, MACHINE_CHUNK, save->chunk, save->filled);
    save->offset += save->filled;
    save->filled = 0;
}

static ssize_t write_bytes(void *cookie, const char *bytes, size_t length)
{
    struct save *save = cookie;
    pthread_mutex_lock(&save->mutex);
    if (save->code == BATON_OK && is_abandoned(save))
        save->code = give_up(save);
    for (size_t done = 0; done < length && save->code == BATON_OK;) {
        size_t part = min_u64(length - done, save->capacity - save->filled);
        memcpy(save->chunk + save->filled, bytes + done, part);
        save->filled += part;
        done += part;
        if (save->filled == save->capacity)
            send_chunk(save);
    }
    bool has_failed = save->code != BATON_OK;
    pthread_mutex_unlock(&save->mutex);
    if (has_failed)
        errno = EIO;
    return has_failed ? 0 : (ssize_t)length;
}

/* An application that hangs must not keep the other replicas from saving. */
static void *keep_turn(void *argument)
{
    struct save *save = argument;
    uint64_t heard_ns = clock_now_ns();
    uint64_t heard_bytes = 0;
    pthread_mutex_lock(&save->mutex);
    while (!save->is_written && save->code == BATON_OK) {
        uint64_t now_ns = clock_now_ns();
        uint64_t due_ns = time_after(save->rested_ns, LONGEST_FILL_NS);
        struct timespec due = clock_timespec(due_ns);
        if (save->offset + save->filled != heard_bytes)
            heard_ns = now_ns;
        heard_bytes = save->offset + save->filled;
        if (now_ns < due_ns)
            (void)pthread_cond_clockwait(&save->written, &save->mutex, CLOCK_MONOTONIC, &due);
        else if (now_ns - heard_ns < save->patience_ns)
            send_chunk(save);
        else
            save->code = handle_fail(save->client, BATON_MACHINE_FAILED,
                                     "`freeze` and `save` wrote nothing for %" PRIu64 " seconds",
                                     save->patience_ns / SECOND);
    }
    pthread_mutex_unlock(&save->mutex);
    return NULL;
}

/* From then on, the caller is alone with the handle. */
static void stop_keeping_turn(struct save *save)
{
    pthread_mutex_lock(&save->mutex);
    save->is_written = true;
    pthread_cond_signal(&save->written);
    pthread_mutex_unlock(&save->mutex);
    pthread_join(save->turn_thread, NULL);
}

static enum baton_code stream(struct save *save)
{
    FILE *out = fopencookie(save, "w", (cookie_io_functions_t){.write = write_bytes});
    if (out == NULL)
        return BATON_NO_RESOURCES;
    /* A buffer would be flushed by exit() or fflush(NULL), on another thread or in a child. */
    (void)setvbuf(out, NULL, _IONBF, 0);
    bool has_failed = save->application->save(save->view, out) != 0;
    has_failed |= ferror(out) != 0;
    has_failed |= fclose(out) != 0;
    return has_failed ? BATON_MACHINE_FAILED : BATON_OK;
}

static void *run(void *argument)
{
    struct save *save = argument;
    /* It must not keep a processor from those who commit. On Linux, nice() is for one thread. */
    (void)!nice(NICENESS);
    enum baton_code code = stream(save);
    stop_keeping_turn(save);
    if (save->code == BATON_OK && code != BATON_OK)
        save->code = handle_fail(save->client, code, "%s",
                                 code == BATON_NO_RESOURCES ? "no room for a stream"
                                                            : "`save` reported a failure");
    if (save->code == BATON_OK && save->filled > 0)
        send_chunk(save);
    if (save->code == BATON_OK)
        save->code = take_step(save, MACHINE_CLOSE, &save->order, sizeof save->order);
    atomic_store_explicit(&save->is_over, true, memory_order_relaxed);
    return NULL;
}

static void prepare(struct save *save)
{
    atomic_init(&save->is_abandoned, false);
    atomic_init(&save->is_over, false);
    pthread_mutex_init(&save->mutex, NULL);
    pthread_cond_init(&save->written, NULL);
    save->is_written = false;
    save->code = BATON_OK;
    save->offset = save->filled = 0;
    save->capacity = LEISURELY_CHUNK_BYTES;
    save->rested_ns = clock_now_ns();
    save->client_spins = save->client->spins;
    save->client->spins = false;
}

static void clean_up(struct save *save)
{
    save->client->spins = save->client_spins;
    pthread_cond_destroy(&save->written);
    pthread_mutex_destroy(&save->mutex);
}

enum baton_code save_start(struct save *save)
{
    prepare(save);
    struct error error;
    enum baton_code code = BATON_NO_RESOURCES;
    if (thread_start(&save->turn_thread, "baton-turn", keep_turn, save, &error) == 0) {
        save->view = save->application->freeze(save->application->context);
        if (save->view == NULL) {
            code = BATON_MACHINE_FAILED;
            error_set(&error, "`freeze` gave no view");
        } else if (thread_start(&save->thread, "baton-save", run, save, &error) == 0) {
            return BATON_OK;
        }
        save_abandon(save);
        stop_keeping_turn(save);
    }
    clean_up(save);
    return handle_fail(save->client, code, "%s", error.text);
}

enum baton_code save_join(struct save *save)
{
    pthread_join(save->thread, NULL);
    clean_up(save);
    return save->code;
}
