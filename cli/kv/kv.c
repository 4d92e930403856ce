/* baton kv: its actions, and the flags that each takes. */
#include "cli/kv/kv.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct action {
    const char *name;
    const char *operands;
    int fewest; /* operands */
    int most;
    const char *flags; /* each followed by a space */
    enum exit_status (*run)(const struct invocation *invocation);
};

static const struct action actions[] = {
    {"put", "KEY [VALUE]", 1, 2, "--ttl ", kv_put_run},
    {"get", "KEY", 1, 1, "--prefix --end --revision --count --keys-only --stale --raw ",
     kv_get_run},
    {"del", "KEY", 1, 1, "--prefix --end ", kv_del_run},
    {"watch", "KEY", 1, 1, "--prefix --end --revision --count --keys-only --stale ", kv_watch_run},
    {"register", "KEY VALUE -- CMD...", 3, ANY_NUMBER, "--ttl ", kv_register_run},
    {"compact", "REVISION", 1, 1, "", kv_compact_run},
    {"status", "no argument", 0, 0, "--stale ", kv_status_run},
    {0},
};

static const struct flag flags[] = {
    {"--prefix", NULL, "get, del, watch: every key that begins with KEY"},
    {"--end", "END", "get, del, watch: every key from KEY up to, but not including, END"},
    {"--revision", "R", "get: as it was at revision R. watch: from R on"},
    {"--count", "K", "get, watch: stop after K keys or changes"},
    {"--keys-only", NULL, "get, watch: leave the values out"},
    {"--stale", NULL, "get, watch, status: use a member's own copy, which may lag"},
    {"--raw", NULL, "get: print one key's value with no newline behind it"},
    {"--ttl", "TIME", "put: delete the key after that time. register: its lease's (default: 2s)"},
    {0},
};

struct baton_kv_options kv_read_options(const struct invocation *invocation)
{
    struct baton_kv_options options = BATON_KV_OPTIONS_INIT;
    options.flags = (flag_given(invocation, "--prefix") ? BATON_KV_PREFIX : 0) |
                    (flag_given(invocation, "--keys-only") ? BATON_KV_KEYS_ONLY : 0) |
                    (flag_given(invocation, "--stale") ? BATON_KV_STALE : 0);
    options.revision = (int64_t)flag_number(invocation, "--revision", 1, INT64_MAX, 0);
    const char *end = flag_text(invocation, "--end");
    if (end != NULL && (end[0] == '\0' || flag_given(invocation, "--prefix")))
        exit_usage("--end takes a key, and does not go with --prefix");
    if (end != NULL)
        options.end = baton_text(end);
    return options;
}

json_t *with_lease(json_t *object, int64_t lease)
{
    char text[17];
    (void)snprintf(text, sizeof text, "%016" PRIx64, (uint64_t)lease);
    return lease != 0 ? with_member(object, "lease", json_string(text)) : object;
}

static void check_flags(const struct invocation *invocation, const struct action *action)
{
    for (const struct flag *flag = flags; flag->name != NULL; flag++) {
        char word[32];
        (void)snprintf(word, sizeof word, "%s ", flag->name);
        if (flag_given(invocation, flag->name) && strstr(action->flags, word) == NULL)
            exit_usage("kv %s has no option %s (see baton kv --help)", action->name, flag->name);
    }
}

static enum exit_status run_kv(const struct invocation *invocation)
{
    int count = invocation->operand_count - 1;
    if (count < 0)
        exit_usage("kv needs an action, such as put or get (see baton kv --help)");
    const struct action *action = actions;
    while (action->name != NULL && strcmp(action->name, invocation->operands[0]) != 0)
        action++;
    if (action->name == NULL)
        exit_usage("kv has no action %s (see baton kv --help)", invocation->operands[0]);
    if (count < action->fewest || (count > action->most && action->most != ANY_NUMBER))
        exit_usage("kv %s takes %s (see baton kv --help)", action->name, action->operands);
    check_flags(invocation, action);
    return action->run(invocation);
}

const struct command kv_command = {
    .name = "kv",
    .operands = "put|get|del|watch|register|compact|status",
    .operand_count = ANY_NUMBER,
    .summary = "put, get, delete or watch keys",
    .details =
        "put KEY [VALUE] stores VALUE, or else all of standard input, and prints the revision.\n"
        "get KEY prints the value, and exits with 1 if there is none. For a range it prints\n"
        "a line for each key: the key, a tab and the value.\n"
        "del KEY prints how many keys it deleted.\n"
        "watch KEY prints a line for each change: its revision, put or del, key and value.\n"
        "register KEY VALUE -- CMD... runs CMD, and has the key exist for as long as that runs.\n"
        "compact REVISION gives up the history before that revision.\n"
        "status shows the store's revision and size.\n"
        "Put -- before a KEY or VALUE that starts with a dash.",
    .flags = flags,
    .run = run_kv,
};
