#include "tests/bench/drivers/driver.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static char **words;

void fail(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
    _exit(1);
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    need(memory != NULL, "allocate memory");
    return memory;
}

const char *driver_text(const char *key, const char *otherwise)
{
    size_t length = strlen(key);
    for (char **word = words + 1; *word != NULL; word++) {
        if (strncmp(*word, key, length) == 0 && (*word)[length] == '=')
            return *word + length + 1;
    }
    if (otherwise == NULL)
        fail("%s=... is missing", key);
    return otherwise;
}

uint64_t driver_number(const char *key, const char *otherwise)
{
    const char *text = driver_text(key, otherwise);
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    if (end == text || *end != '\0')
        fail("%s must be a whole number", key);
    return number;
}

struct workload *driver_start(char **arguments)
{
    static struct workload workload;
    words = arguments;
    workload.size = driver_number("size", "64");
    workload.depth = driver_number("depth", "1");
    workload.batch = driver_number("batch", "1");
    workload.clients = driver_number("clients", "1");
    workload.rate = driver_number("rate", "0");
    workload.most_entries = driver_number("entries", "0");
    workload.spins = driver_number("spin", "0") != 0;
    workload.duration_ns = (uint64_t)(strtod(driver_text("seconds", "1"), NULL) * SECOND);
    workload.stamped = true;
    if (workload.size < WORKLOAD_STAMP_BYTES || workload.batch == 0 ||
        workload.depth - 1 >= WORKLOAD_MAX_DEPTH || workload.clients - 1 >= WORKLOAD_MAX_CLIENTS)
        fail("size, batch, depth or clients is out of range");
    (void)signal(SIGPIPE, SIG_IGN);
    return &workload;
}

void driver_run(struct workload *workload, const struct workload_ops *ops, void *const *clients)
{
    need(workload_run(workload, ops, clients), "run the clients");
}

void driver_check(struct workload *workload, const void *entry, size_t size)
{
    if (!workload_check(workload, entry, size))
        fail("after %" PRIu64 " good entries, one is not what was appended next",
             workload_checked(workload));
}

void driver_print(json_t *result)
{
    need(json_dumpf(result, stdout, 0) == 0 && puts("") >= 0, "print");
    json_decref(result);
}

int driver_finish(struct workload *workload)
{
    if (workload->stamped && workload_checked(workload) != workload->latencies.count)
        fail("the log has only %" PRIu64 " of the %" PRIu64 " acknowledged entries",
             workload_checked(workload), workload->latencies.count);
    driver_print(workload_json(workload));
    workload_free(workload);
    return 0;
}

pid_t driver_fork(void)
{
    pid_t parent = getpid();
    pid_t child = fork();
    need(child >= 0, "fork");
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        _exit(1);
    return child;
}
