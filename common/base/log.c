#include "common/base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log_filter.h"
#include "common/base/thread.h"
#include "common/wire/record.h"

#define QUEUE_LINES 256
#define BURST_NS MILLISECOND
#define FLUSH_SECONDS 2

enum line_kind {
    LINE_EVENT,
    LINE_NUISANCE,
    LINE_LAST
};

struct line {
    atomic_bool filled;
    enum line_kind kind;
    struct log_entry entry;
};

static struct {
    int member;
    pthread_t writer;
    sem_t pending;
    atomic_bool closing;
    _Atomic uint64_t claimed;
    _Atomic uint64_t written;
    _Atomic uint64_t lost;
    _Atomic uint64_t dropped; /* lost or held back, ever */
    struct line lines[QUEUE_LINES];
    struct log_filter filter;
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

__attribute__((format(printf, 3, 0))) static void enqueue(enum line_kind kind, uint64_t subject,
                                                          const char *format, va_list arguments)
{
    struct line *line = claim_line();
    if (line == NULL) {
        atomic_fetch_add(&journal.lost, 1);
        atomic_fetch_add(&journal.dropped, 1);
        return;
    }
    struct log_entry *entry = &line->entry;
    clock_gettime(CLOCK_REALTIME, &entry->time);
    (void)vsnprintf(entry->text, sizeof entry->text, format, arguments);
    line->kind = kind;
    entry->subject = subject;
    const char *identity = kind == LINE_NUISANCE ? format : entry->text;
    entry->key = checksum_of(identity, strlen(identity), 0);
    atomic_store(&line->filled, true);
    sem_post(&journal.pending);
}

void log_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    enqueue(LINE_EVENT, 0, format, arguments);
    va_end(arguments);
}

void log_about(const void *subject, size_t length, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    enqueue(LINE_EVENT, checksum_of(subject, length, 0), format, arguments);
    va_end(arguments);
}

void log_nuisance(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    enqueue(LINE_NUISANCE, 0, format, arguments);
    va_end(arguments);
}

void log_last(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    enqueue(LINE_LAST, 0, format, arguments);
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

static void print(const struct log_entry *entry, const char *suffix)
{
    struct timespec time = entry->time;
    struct tm parts;
    char date[32];
    (void)strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", gmtime_r(&time.tv_sec, &parts));

    char whole[LOG_TEXT_BYTES + 256];
    (void)snprintf(whole, sizeof whole, "%s.%06ldZ [%d] %s%s", date, time.tv_nsec / 1000,
                   journal.member, entry->text, suffix);
    size_t length = strlen(whole);
    /* Some text comes from other hosts, which must not forge lines or drive a terminal. */
    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)whole[i] < ' ' || whole[i] == '\x7f')
            whole[i] = ' ';
    }
    whole[length] = '\n';
    write_all(whole, length + 1);
}

static void show_losses(void)
{
    uint64_t lost = atomic_exchange(&journal.lost, 0);
    if (lost == 0)
        return;
    struct log_entry entry;
    (void)snprintf(entry.text, sizeof entry.text,
                   "%" PRIu64 " lines were lost: the log could not keep up", lost);
    clock_gettime(CLOCK_REALTIME, &entry.time);
    print(&entry, "");
}

static void drain(void)
{
    for (uint64_t next = atomic_load(&journal.written);; next++) {
        struct line *line = &journal.lines[next % QUEUE_LINES];
        if (!atomic_load(&line->filled))
            break;
        if (line->kind == LINE_LAST)
            log_filter_release(&journal.filter, clock_now_ns());
        if (!log_filter_take(&journal.filter, &line->entry, clock_now_ns()))
            atomic_fetch_add(&journal.dropped, 1);
        atomic_store(&line->filled, false);
        atomic_store(&journal.written, next + 1);
    }
    show_losses();
}

static void await_lines(void)
{
    if (journal.filter.held_count == 0) {
        (void)sem_wait(&journal.pending);
        return;
    }
    struct timespec soon;
    clock_gettime(CLOCK_REALTIME, &soon);
    soon.tv_sec++;
    (void)sem_timedwait(&journal.pending, &soon);
}

static void await_end_of_burst(void)
{
    if (!atomic_load(&journal.closing))
        (void)nanosleep(&(struct timespec){.tv_nsec = BURST_NS}, NULL);
    while (sem_trywait(&journal.pending) == 0)
        continue;
}

/*
 * Lines come in bursts, just when the thread that makes them is in a hurry, as in a failover. So
 * this one takes no processor from it on waking, and is woken only once for the burst.
 */
static void *run_writer(void *unused)
{
    (void)pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    bool last = false;
    while (!last) {
        await_lines();
        await_end_of_burst();
        last = atomic_load(&journal.closing);
        drain();
        if (last || clock_now_ns() >= journal.filter.release_ns)
            log_filter_release(&journal.filter, clock_now_ns());
    }
    return unused;
}

int log_open(int member, struct error *error)
{
    journal.member = member;
    journal.filter.print = print;
    sem_init(&journal.pending, 0, 0);
    return thread_start(&journal.writer, "baton-log", run_writer, NULL, error);
}

uint64_t log_dropped_count(void)
{
    return atomic_load(&journal.dropped);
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
