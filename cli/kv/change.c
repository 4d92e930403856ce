/* baton kv put, del and compact */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/kv/kv.h"

/* It reads one byte more than is allowed, so that the library refuses what is too long. */
static struct baton_item read_value(const struct invocation *invocation)
{
    static char input[BATON_MAX_COMMAND_BYTES + 1];
    if (invocation->operands[2] != NULL)
        return baton_text(invocation->operands[2]);
    size_t length = fread(input, 1, sizeof input, stdin);
    if (ferror(stdin))
        exit((int)fail_with(EXIT_FAILED, "cannot read standard input: %s", strerror(errno)));
    return (struct baton_item){input, length};
}

static int64_t grant(struct baton *client, uint64_t ttl_ns)
{
    int64_t lease = 0;
    enum baton_code code = baton_kv_grant(client, ttl_ns, &lease);
    if (code == BATON_OUTCOME_UNKNOWN) {
        complain("not done, since the key's lease got no answer");
        code = BATON_NOT_APPENDED;
    }
    exit_on_failure(client, code);
    return lease;
}

/* The lease would end by its time anyway, but that may be long. */
static enum exit_status fail_put(struct baton *client, enum baton_code code, int64_t lease)
{
    enum exit_status status = report_failure(code, baton_message(client));
    if (lease != 0 &&
        (code == BATON_INVALID || code == BATON_TOO_LARGE || code == BATON_STORE_FULL))
        (void)baton_kv_revoke(client, lease);
    baton_close(client);
    return status;
}

enum exit_status kv_put_run(const struct invocation *invocation)
{
    struct baton_kv_options options = BATON_KV_OPTIONS_INIT;
    uint64_t ttl_ns = flag_duration(invocation, "--ttl", 0);
    struct baton_item value = read_value(invocation);
    struct baton *client = open_client(invocation);
    if (flag_given(invocation, "--ttl"))
        options.lease = grant(client, ttl_ns);
    const struct baton_kv_result *result;
    enum baton_code code =
        baton_kv_put(client, baton_text(invocation->operands[1]), value, &options, &result);
    if (code != BATON_OK)
        return fail_put(client, code, options.lease);
    if (invocation->json)
        print_json(
            with_lease(json_pack("{sI}", "revision", (json_int_t)result->revision), options.lease));
    else
        printf("%" PRId64 "\n", result->revision);
    baton_close(client);
    return EXIT_DONE;
}

enum exit_status kv_del_run(const struct invocation *invocation)
{
    struct baton_kv_options options = kv_read_options(invocation);
    struct baton *client = open_client(invocation);
    const struct baton_kv_result *result;
    exit_on_failure(
        client, baton_kv_delete(client, baton_text(invocation->operands[1]), &options, &result));
    if (invocation->json)
        print_json(json_pack("{sI sI}", "deleted", (json_int_t)result->count, "revision",
                             (json_int_t)result->revision));
    else
        printf("%" PRIu64 "\n", result->count);
    baton_close(client);
    return EXIT_DONE;
}

enum exit_status kv_compact_run(const struct invocation *invocation)
{
    int64_t revision = (int64_t)read_number("the revision", invocation->operands[1], 1, INT64_MAX);
    struct baton *client = open_client(invocation);
    exit_on_failure(client, baton_kv_compact(client, revision));
    baton_close(client);
    if (invocation->json)
        print_json(json_pack("{sI}", "compacted_before", (json_int_t)revision));
    else
        printf("compacted the revisions before %" PRId64 "\n", revision);
    return EXIT_DONE;
}
