/* baton holder */
#include <inttypes.h>
#include <stdio.h>

#include "cli/kv/kv.h"

#define OUTPUT_CHECK_NS (100 * MILLISECOND)

static void print_holder(const struct baton_holder *holder, bool json)
{
    struct baton_item value = {holder->value, holder->value_length};
    if (json && holder->token == 0) {
        print_json(json_pack("{sn}", "token"));
    } else if (json) {
        json_t *object = json_pack("{sI}", "token", (json_int_t)holder->token);
        print_json(with_lease(with_bytes(object, "value", value), holder->lease));
    } else {
        printf("%" PRId64 "\t", holder->token);
        (void)fwrite(value.data, 1, value.length, stdout);
        putchar('\n');
    }
}

static enum exit_status follow(const struct invocation *invocation)
{
    struct baton_observer *observer;
    enum baton_code code =
        baton_observer_open(&invocation->options, invocation->operands[0], &observer);
    while ((code == BATON_OK || code == BATON_AGAIN) && output_is_wanted()) {
        const struct baton_holder *holder;
        code = baton_observer_next(observer, OUTPUT_CHECK_NS, &holder);
        if (code == BATON_OK)
            print_holder(holder, invocation->json);
    }
    enum exit_status status = code == BATON_OK || code == BATON_AGAIN
                                  ? EXIT_DONE
                                  : report_failure(code, baton_observer_message(observer));
    baton_observer_close(observer);
    return status;
}

static enum exit_status run_holder(const struct invocation *invocation)
{
    if (flag_given(invocation, "--follow"))
        return follow(invocation);
    struct baton *client = open_client(invocation);
    const struct baton_holder *holder;
    exit_on_failure(client, baton_get_holder(client, invocation->operands[0], &holder));
    if (holder->token != 0 || invocation->json)
        print_holder(holder, invocation->json);
    enum exit_status status =
        holder->token != 0 ? EXIT_DONE
                           : fail_with(EXIT_FAILED, "nobody holds %s", invocation->operands[0]);
    baton_close(client);
    return status;
}

const struct command holder_command = {
    .name = "holder",
    .operands = "NAME",
    .operand_count = 1,
    .summary = "show who holds a lock",
    .details = "Prints the holder's token, a tab and its value, or exits with 1 if nobody holds\n"
               "the lock. With --follow it prints a line at each change, with token 0 for nobody.",
    .flags =
        (const struct flag[]){
            {"--follow", NULL, "go on as the holder or its value changes"},
            {0},
        },
    .run = run_holder,
};
