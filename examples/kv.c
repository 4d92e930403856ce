/*
 * A replicated store: run any number of these, on any hosts of one cluster. Each reads lines of
 * "set KEY VALUE", "add KEY NUMBER" or "get KEY", and answers each with the key's value.
 * Build it with: cc kv.c $(pkg-config --cflags --libs baton)
 */
#include <baton.h>
#include <envz.h>
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define LINE 1024

struct table { /* "KEY=VALUE" strings, end to end: see envz_add(3). Fine for a few keys */
    char *pairs;
    size_t bytes;
};

/* Every replica runs this on the same changes in the same order, and so gets the same table. */
static int apply(void *context, const struct baton_entry *entry, void *answer)
{
    struct table *table = context;
    char line[LINE], verb[4], key[LINE], value[LINE], *end = NULL;
    (void)snprintf(line, LINE, "%.*s", (int)entry->length, (const char *)entry->data);
    if (sscanf(line, "%3s %s %[^\n]", verb, key, value) != 3)
        return 0;
    if (strcmp(verb, "add") == 0) {
        const char *old = envz_get(table->pairs, table->bytes, key);
        errno = 0;
        long long sum = old != NULL ? strtoll(old, &end, 10) : 0;
        if ((old != NULL && *end != '\0') ||
            __builtin_add_overflow(sum, strtoll(value, &end, 10), &sum) || *end != '\0' || errno)
            return 0;
        (void)snprintf(value, LINE, "%lld", sum);
    }
    if (answer != NULL) /* it is this replica's own proposal */
        memcpy(answer, value, LINE);
    return envz_add(&table->pairs, &table->bytes, key, value);
}

/* A copy, as lines of text, which save() can write while the table goes on changing. */
static void *freeze(void *context)
{
    const struct table *table = context;
    char *text = calloc(table->bytes + 1, 1);
    if (text != NULL && table->bytes > 0)
        argz_stringify(memcpy(text, table->pairs, table->bytes), table->bytes, '\n');
    return text;
}

static int save(void *text, FILE *out)
{
    return fputs(text, out) == EOF;
}

static int restore(void *context, FILE *in)
{
    struct table *table = context;
    table->bytes = 0;
    for (char pair[2 * LINE]; fscanf(in, "%2047[^\n]\n", pair) == 1;)
        if (argz_add(&table->pairs, &table->bytes, pair) != 0)
            return -1;
    return 0;
}

int main(void)
{
    static struct table table;
    struct baton_options options = {.size = sizeof options, .timeout_ns = 30000000000};
    struct baton_machine_options store = {
        sizeof store,     .name = "example", .context = &table, .apply = apply,
        .freeze = freeze, .save = save,      .release = free,   .restore = restore,
    };
    struct baton_machine *machine;
    if (baton_machine_open(&options, &store, &machine) != BATON_OK)
        errx(1, "%s", baton_machine_message(machine));
    for (char line[LINE]; fflush(stdout) == 0 && fgets(line, LINE, stdin) != NULL;) {
        char verb[8], key[LINE], rest;
        char answer[LINE] = "not added: it takes two whole numbers whose sum fits 64 bits";
        if (strchr(line, '\n') == NULL && !feof(stdin))
            errx(1, "a line is too long");
        int words = sscanf(line, "%7s %s %c", verb, key, &rest);
        int changes = words == 3 && (strcmp(verb, "set") == 0 || strcmp(verb, "add") == 0);
        if ((!changes && (words != 2 || strcmp(verb, "get") != 0)) || strchr(key, '=') != NULL) {
            puts("try: set KEY VALUE, add KEY NUMBER, or get KEY, with no = in the key");
            continue;
        }
        if ((changes ? baton_machine_propose(machine, line, strcspn(line, "\n"), NULL, answer)
                     : baton_machine_sync(machine)) != BATON_OK)
            errx(1, "%s", baton_machine_message(machine));
        const char *value = changes ? answer : envz_get(table.pairs, table.bytes, key);
        puts(value != NULL ? value : "(none)");
    }
    baton_machine_close(machine, BATON_FOREVER);
    return ferror(stdout);
}
