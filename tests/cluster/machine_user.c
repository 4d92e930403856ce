/*
 * A replica for tests/cluster/machines.py. Its machine counts entries and hashes them, and a
 * proposal's result is the count. A snapshot has `ballast` more bytes, which restoring checks.
 *
 * Usage: machine_user NAME BALLAST FAULT [network] [all] [node=N]
 * It answers its opening and then each command of serve() with one line.
 */
#include <baton.h>
#include <inttypes.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define SECOND UINT64_C(1000000000)
#define BLOCK 4096
#define MOST_RESULTS 20000
#define LONGER_THAN_A_TURN_S 6

struct state {
    uint64_t count;
    uint64_t hash;
};

struct view {
    struct state state;
    char fault[32];
};

static struct baton_machine *machine;
static struct state state;
static uint64_t ballast;
static char fault[32];
static int views;
static uint64_t wakeups;
static uint64_t results[MOST_RESULTS];
static size_t submitted, collected;
static char bytes[BATON_MAX_ENTRY_BYTES + 1];

static _Noreturn void fail(int line, const char *condition)
{
    fprintf(stderr, "machine_user.c:%d: expected %s\n", line, condition);
    _exit(3);
}

static bool has_fault(const char *name)
{
    return strcmp(fault, name) == 0;
}

static int apply(void *context, const struct baton_entry *entry, void *result)
{
    EXPECT(context == &state);
    if (has_fault("call"))
        EXPECT(baton_machine_sync(machine) == BATON_INVALID);
    if (has_fault("apply"))
        return -1;
    state.count++;
    state.hash = (state.hash * 31 + entry->index) * 31 + entry->length;
    if (result != NULL) {
        EXPECT(*(uint64_t *)result == 0);
        *(uint64_t *)result = state.count;
    }
    return 0;
}

static void *freeze(void *context)
{
    EXPECT(views == 0);
    if (has_fault("slow-freeze"))
        sleep(LONGER_THAN_A_TURN_S);
    struct view *view = has_fault("freeze") ? NULL : malloc(sizeof *view);
    if (view != NULL) {
        view->state = *(struct state *)context;
        memcpy(view->fault, fault, sizeof fault);
        views++;
    }
    return view;
}

static void release(void *view)
{
    views--;
    free(view);
}

static void fill(uint64_t block[BLOCK / 8], struct state of, uint64_t offset)
{
    for (size_t i = 0; i < BLOCK / 8; i++)
        block[i] = of.hash + offset + i;
}

/* It never looks at what its writes give, which the library must notice by itself. */
static int save(void *argument, FILE *out)
{
    const struct view *view = argument;
    uint64_t block[BLOCK / 8];
    fwrite(&view->state, sizeof view->state, 1, out);
    if (strcmp(view->fault, "slow-save") == 0)
        sleep(LONGER_THAN_A_TURN_S);
    for (uint64_t offset = 0; offset < ballast; offset += BLOCK) {
        fill(block, view->state, offset);
        fwrite(block, BLOCK, 1, out);
    }
    while (strcmp(view->fault, "endless-save") == 0 && fputc(0, out) != EOF)
        usleep(1000);
    return strcmp(view->fault, "save") == 0;
}

static void pause_restoring(void)
{
    char line[8];
    fault[0] = '\0';
    puts("restoring");
    EXPECT(fflush(stdout) == 0 && fgets(line, sizeof line, stdin) != NULL);
}

static int restore(void *context, FILE *in)
{
    EXPECT(context == &state && views == 0);
    uint64_t block[BLOCK / 8];
    uint64_t expected[BLOCK / 8];
    if (fread(&state, sizeof state, 1, in) != 1 || has_fault("restore"))
        return -1;
    if (has_fault("slow-restore"))
        pause_restoring();
    for (uint64_t offset = 0; offset < ballast && !has_fault("short-restore"); offset += BLOCK) {
        if (fread(block, BLOCK, 1, in) != 1)
            return -1;
        fill(expected, state, offset);
        EXPECT(memcmp(block, expected, BLOCK) == 0);
    }
    return 0;
}

static enum baton_code submit(size_t length)
{
    struct baton_append_options more = {.size = sizeof more, .flags = BATON_APPEND_MORE};
    EXPECT(submitted < MOST_RESULTS);
    results[submitted] = 0;
    enum baton_code code = baton_machine_submit(machine, bytes, length, &more, &results[submitted]);
    submitted += code == BATON_OK;
    return code;
}

static enum baton_code collect(uint64_t wait_ns)
{
    void *result = NULL;
    enum baton_code code = baton_machine_collect(machine, wait_ns, &result);
    if (code != BATON_AGAIN && code != BATON_END)
        EXPECT(result == &results[collected++] && (code == BATON_OK) == (*(uint64_t *)result != 0));
    return code;
}

static enum baton_code propose(uint64_t count, size_t length)
{
    enum baton_code code = BATON_OK;
    for (; count > 0 && code == BATON_OK; count--) {
        results[submitted] = 0;
        code = baton_machine_propose(machine, bytes, length, NULL, &results[submitted]);
        submitted += code == BATON_OK;
        collected += code == BATON_OK;
    }
    return code;
}

static enum baton_code pipeline(uint64_t count, size_t length)
{
    enum baton_code code = BATON_OK;
    while (code == BATON_OK) {
        while (count > 0 && (code = submit(length)) == BATON_OK)
            count--;
        if (code == BATON_OK || code == BATON_AGAIN)
            code = collect(BATON_FOREVER);
    }
    return code == BATON_END ? BATON_OK : code;
}

static bool has_counted(uint64_t count)
{
    return state.count >= count && collected == submitted;
}

static bool has_tried_to_save(uint64_t saved)
{
    const struct baton_machine_status *status = baton_machine_get_status(machine);
    return status->saved >= saved || status->trouble[0] != '\0';
}

static bool is_saving(uint64_t unused)
{
    (void)unused;
    return baton_machine_get_status(machine)->saving != 0;
}

/* An application's event loop, as baton.h has it. */
static enum baton_code loop(bool (*is_done)(uint64_t), uint64_t goal)
{
    struct pollfd event = {.fd = baton_machine_fd(machine), .events = POLLIN};
    for (wakeups = 0; !is_done(goal);) {
        enum baton_code code = collect(0);
        if (code == BATON_AGAIN || code == BATON_END)
            code = baton_machine_apply(machine, 0);
        if (code != BATON_OK && code != BATON_AGAIN)
            return code;
        if (code == BATON_AGAIN && !is_done(goal)) {
            EXPECT(poll(&event, 1, 10000) == 1);
            wakeups++;
        }
    }
    return BATON_OK;
}

static void report(enum baton_code code)
{
    static const struct baton_machine_status none = {.trouble = ""};
    const struct baton_machine_status *status = baton_machine_get_status(machine);
    status = status != NULL ? status : &none;
    const char *message = code == BATON_OK ? "" : baton_machine_message(machine);
    printf("%s\t%.*s\t%.*s\t", baton_code_text(code), (int)strcspn(message, "\n"), message,
           (int)strcspn(status->trouble, "\n"), status->trouble);
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\t", state.count,
           state.hash, status->applied, status->saved, status->restored, wakeups);
    if (collected == submitted) {
        for (size_t i = 0; i < collected; i++)
            printf(" %" PRIu64, results[i]);
        submitted = collected = 0;
    }
    EXPECT(puts("") >= 0 && fflush(stdout) == 0);
}

static enum baton_code serve(const char *verb, char *rest)
{
    if (strcmp(verb, "fault") == 0) {
        (void)snprintf(fault, sizeof fault, "%s", rest);
        return BATON_OK;
    }
    uint64_t count = strtoull(rest, &rest, 10);
    size_t length = strtoull(rest, NULL, 10);
    if (strcmp(verb, "propose") == 0)
        return propose(count, length);
    if (strcmp(verb, "pipeline") == 0)
        return pipeline(count, length);
    if (strcmp(verb, "submit") == 0) {
        EXPECT(count == 1 && submitted < MOST_RESULTS);
        results[submitted] = 0;
        return baton_machine_submit(machine, bytes, length, NULL, &results[submitted++]);
    }
    if (strcmp(verb, "collect") == 0)
        return collect(BATON_FOREVER);
    if (strcmp(verb, "apply") == 0)
        return baton_machine_apply(machine, count * SECOND);
    if (strcmp(verb, "await-count") == 0)
        return loop(has_counted, count);
    if (strcmp(verb, "await-saved") == 0)
        return loop(has_tried_to_save, count);
    if (strcmp(verb, "await-saving") == 0)
        return loop(is_saving, 0);
    EXPECT(strcmp(verb, "sync") == 0);
    return baton_machine_sync(machine);
}

int main(int count, char **words)
{
    EXPECT(count >= 4);
    struct baton_options options = {.size = sizeof options, .timeout_ns = 30 * SECOND};
    struct baton_machine_options application = {
        sizeof application, words[1], &state, 0, apply, freeze, save, release, restore};
    ballast = strtoull(words[2], NULL, 10);
    (void)serve("fault", words[3]);
    for (int i = 4; i < count; i++) {
        options.flags |= strcmp(words[i], "network") == 0 ? BATON_OPEN_NETWORK : 0;
        application.flags |= strcmp(words[i], "all") == 0 ? BATON_MACHINE_ALL_ENTRIES : 0;
        if (strncmp(words[i], "node=", 5) == 0) {
            options.flags |= BATON_OPEN_PINNED;
            options.node = (int32_t)strtol(words[i] + 5, NULL, 10);
        }
    }
    application.restore = has_fault("no-restore") ? NULL : restore;
    report(baton_machine_open(&options, &application, &machine));
    for (char line[64]; fgets(line, sizeof line, stdin) != NULL;) {
        line[strcspn(line, "\n")] = '\0';
        char *rest = line + strcspn(line, " ");
        if (*rest != '\0')
            *rest++ = '\0';
        report(serve(line, rest));
    }
    baton_machine_close(machine, has_fault("endless-save") ? SECOND / 100 : BATON_FOREVER);
    EXPECT(views == 0);
    return 0;
}
