#include "daemon/log.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "common/clock.h"
#include "consensus/record.h"
#include "daemon/repeats.h"
#include "daemon/thread.h"

#define QUEUE_LINES 256
#define TEXT_BYTES 1280
#define FLUSH_SECONDS 2

struct line {
    atomic_bool filled;
    struct timespec time;
    uint64_t key;
    char text[TEXT_BYTES];
};

static struct {
    int member;
    pthread_t writer;
    sem_t pending;
    atomic_bool closing;
    _Atomic uint64_t claimed;
    _Atomic uint64_t written;
    _Atomic uint64_t lost;
    struct line lines[QUEUE_LINES];
    struct repeats repeats;
} journal;

static struct line *claim_line(void)
{
    uint64_t claimed = atomic_load(&journal.claimed);
    do {
        if (claimed >= atomic_load(&journal.written) + QUEUE_LINES)
            return NULL;
    } while (!atomic_compare_exchange_weak(&journal.claimed, &claimed, claimed + 1));
    return &journal.lines[claimed % QUEUE_LINES];
}

__attribute__((format(printf, 2, 0))) static void enqueue(bool by_format, const char *format,
                                                          va_list arguments)
{
    struct line *line = claim_line();
    if (line == NULL) {
        atomic_fetch_add(&journal.lost, 1);
        return;
    }
    clock_gettime(CLOCK_REALTIME, &line->time);
    (void)vsnprintf(line->text, sizeof line->text, format, arguments);
    const char *identity = by_format ? format : line->text;
    line->key = checksum_of(identity, strlen(identity), 0);
    atomic_store(&line->filled, true);
    sem_post(&journal.pending);
}

void log_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    enqueue(false, format, arguments);
    va_end(arguments);
}

void log_nuisance(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    enqueue(true, format, arguments);
    va_end(arguments);
}

static void write_all(const char *bytes, size_t length)
{
    while (length > 0) {
        ssize_t done = write(STDERR_FILENO, bytes, length);
        if (done >= 0) {
            bytes += done;
            length -= (size_t)done;
        } else if (errno == EAGAIN) {
            (void)poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return;
        }
    }
}

static void print(struct timespec time, const char *text, const char *suffix)
{
    struct tm parts;
    char date[32];
    (void)strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", gmtime_r(&time.tv_sec, &parts));

    char whole[TEXT_BYTES + 256];
    (void)snprintf(whole, sizeof whole, "%s.%06ldZ [%d] %s%s", date, time.tv_nsec / 1000,
                   journal.member, text, suffix);
    size_t length = strlen(whole);
    /* Some text comes from other hosts, which must not forge lines or drive a terminal. */
    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)whole[i] < ' ' || whole[i] == '\x7f')
            whole[i] = ' ';
    }
    whole[length] = '\n';
    write_all(whole, length + 1);
}

static void show(const struct line *line)
{
    char note[96] = "";
    uint64_t hidden;
    if (repeats_admit(&journal.repeats, line->key, clock_now_ns(), &hidden)) {
        if (hidden > 0)
            (void)snprintf(note, sizeof note, " (and %" PRIu64 " more like it)", hidden);
        print(line->time, line->text, note);
    }
}

static void show_losses(void)
{
    uint64_t lost = atomic_exchange(&journal.lost, 0);
    if (lost == 0)
        return;
    char text[96];
    (void)snprintf(text, sizeof text, "%" PRIu64 " lines were lost: the log could not keep up",
                   lost);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    print(now, text, "");
}

static void drain(void)
{
    for (uint64_t next = atomic_load(&journal.written);; next++) {
        struct line *line = &journal.lines[next % QUEUE_LINES];
        if (!atomic_load(&line->filled))
            break;
        show(line);
        atomic_store(&line->filled, false);
        atomic_store(&journal.written, next + 1);
    }
    show_losses();
}

static void *run_writer(void *unused)
{
    bool last = false;
    while (!last) {
        (void)sem_wait(&journal.pending);
        last = atomic_load(&journal.closing);
        drain();
    }
    return unused;
}

int log_open(int member, struct error *error)
{
    journal.member = member;
    sem_init(&journal.pending, 0, 0);
    return thread_start(&journal.writer, "baton-log", run_writer, NULL, error);
}

void log_close(void)
{
    atomic_store(&journal.closing, true);
    sem_post(&journal.pending);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += FLUSH_SECONDS;
    (void)pthread_timedjoin_np(journal.writer, NULL, &deadline);
}
