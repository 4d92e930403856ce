/* baton kv get, watch and status */
#include <inttypes.h>
#include <stdio.h>

#include "cli/kv/kv.h"
#include "common/base/amount.h"

#define OUTPUT_CHECK_NS (100 * MILLISECOND)

struct style {
    bool json;
    bool keys_only;
};

static struct style style_of(const struct invocation *invocation)
{
    return (struct style){invocation->json, flag_given(invocation, "--keys-only")};
}

static json_t *with_key(json_t *object, const struct baton_kv *key, struct style style)
{
    object = with_bytes(object, "key", key->key);
    if (!style.keys_only)
        object = with_bytes(object, "value", key->value);
    object = with_member(object, "created", json_integer(key->created));
    object = with_member(object, "modified", json_integer(key->modified));
    object = with_member(object, "version", json_integer(key->version));
    return with_lease(object, key->lease);
}

static void print_line(const struct baton_kv *key, bool with_value)
{
    fwrite(key->key.data, 1, key->key.length, stdout);
    if (with_value) {
        putchar('\t');
        fwrite(key->value.data, 1, key->value.length, stdout);
    }
    putchar('\n');
}

static void print_key(const struct baton_kv *key, struct style style)
{
    if (style.json)
        print_json(with_key(json_object(), key, style));
    else
        print_line(key, !style.keys_only);
}

static enum baton_code get_one(const struct invocation *invocation, struct baton *client,
                               const struct baton_kv_options *options)
{
    const struct baton_kv *key;
    enum baton_code code = baton_kv_get(client, baton_text(invocation->operands[1]), options, &key);
    if (code != BATON_OK)
        return code;
    struct style style = style_of(invocation);
    if (style.json || style.keys_only) {
        print_key(key, style);
        return BATON_OK;
    }
    fwrite(key->value.data, 1, key->value.length, stdout);
    if (!flag_given(invocation, "--raw"))
        putchar('\n');
    return BATON_OK;
}

static enum baton_code get_range(const struct invocation *invocation, struct baton *client,
                                 const struct baton_kv_options *options)
{
    struct style style = style_of(invocation);
    struct baton_kv_range *range;
    const struct baton_kv *key;
    enum baton_code code =
        baton_kv_range_open(client, baton_text(invocation->operands[1]), options, &range);
    while (code == BATON_OK && !ferror(stdout) &&
           (code = baton_kv_range_next(range, &key)) == BATON_OK)
        print_key(key, style);
    baton_kv_range_close(range);
    return code == BATON_END ? BATON_OK : code;
}

enum exit_status kv_get_run(const struct invocation *invocation)
{
    struct baton_kv_options options = kv_read_options(invocation);
    uint64_t count = flag_number(invocation, "--count", 1, UINT64_MAX, 0);
    bool is_range = flag_given(invocation, "--prefix") || flag_given(invocation, "--end");
    if (flag_given(invocation, "--raw") &&
        (is_range || invocation->json || flag_given(invocation, "--keys-only")))
        exit_usage("--raw is for the value of one key, and does not go with --json");
    options.limit = is_range ? count : 0;
    struct baton *client = open_client(invocation);
    exit_on_failure(client, is_range ? get_range(invocation, client, &options)
                                     : get_one(invocation, client, &options));
    baton_close(client);
    return EXIT_DONE;
}

static void print_event(const struct baton_kv_event *event, struct style style)
{
    const struct baton_kv *key = event->key;
    const char *name = event->deleted ? "del" : "put";
    if (!style.json) {
        printf("%" PRId64 "\t%s\t", key->modified, name);
        print_line(key, !style.keys_only && !event->deleted);
        return;
    }
    json_t *object = json_pack("{sI ss}", "revision", (json_int_t)key->modified, "event", name);
    print_json(event->deleted ? with_bytes(object, "key", key->key) : with_key(object, key, style));
}

static enum baton_code copy_events(struct baton_kv_watch *watch, uint64_t count, struct style style)
{
    for (; count > 0 && !ferror(stdout); count--) {
        const struct baton_kv_event *event;
        enum baton_code code = baton_kv_watch_next(watch, 0, &event);
        for (bool idle = false; code == BATON_AGAIN; idle = true) {
            if (!(idle ? output_is_wanted() : output_flush()))
                return BATON_OK;
            code = baton_kv_watch_next(watch, OUTPUT_CHECK_NS, &event);
        }
        if (code != BATON_OK)
            return code;
        print_event(event, style);
    }
    return BATON_OK;
}

enum exit_status kv_watch_run(const struct invocation *invocation)
{
    struct baton_kv_options options = kv_read_options(invocation);
    uint64_t count = flag_number(invocation, "--count", 1, UINT64_MAX, UINT64_MAX);
    struct baton_kv_watch *watch;
    enum baton_code code = baton_kv_watch_open(
        &invocation->options, baton_text(invocation->operands[1]), &options, &watch);
    if (code == BATON_OK)
        code = copy_events(watch, count, style_of(invocation));
    enum exit_status status =
        code == BATON_OK ? EXIT_DONE : report_failure(code, baton_kv_watch_message(watch));
    baton_kv_watch_close(watch);
    return status;
}

static void print_summary(const struct baton_kv_summary *summary)
{
    printf("revision  %" PRId64 ", and the oldest that is kept is %" PRId64 "\n", summary->revision,
           summary->oldest);
    printf("keys      %" PRIu64 "\n", summary->keys);
    printf("leases    %" PRIu64 "\n", summary->leases);
    printf("size      %s of %s, and %s without its history\n", amount_of_bytes(summary->bytes).text,
           amount_of_bytes(summary->limit_bytes).text, amount_of_bytes(summary->live_bytes).text);
}

enum exit_status kv_status_run(const struct invocation *invocation)
{
    struct baton_kv_options options = kv_read_options(invocation);
    struct baton *client = open_client(invocation);
    const struct baton_kv_summary *summary;
    exit_on_failure(client, baton_kv_get_summary(client, &options, &summary));
    if (invocation->json)
        print_json(json_pack(
            "{sI sI sI sI sI sI sI}", "revision", (json_int_t)summary->revision, "oldest",
            (json_int_t)summary->oldest, "keys", (json_int_t)summary->keys, "leases",
            (json_int_t)summary->leases, "bytes", (json_int_t)summary->bytes, "live_bytes",
            (json_int_t)summary->live_bytes, "limit_bytes", (json_int_t)summary->limit_bytes));
    else
        print_summary(summary);
    baton_close(client);
    return EXIT_DONE;
}
