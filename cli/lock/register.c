/* baton kv register: keeps a key under a lease that is bound to this process. */
#include "cli/kv/kv.h"
#include "cli/lock/tether.h"
#include "common/base/error.h"

#define RETRY_PAUSE_NS (100 * MILLISECOND)
#define LOOK_PAUSE_NS SECOND

struct registration {
    const struct invocation *invocation;
    struct baton_lease_options options;
    struct baton_lease *lease; /* NULL while the key is not known to exist */
    struct baton *client;      /* of the latest put */
    int64_t revision;
    struct error why;
};

static enum baton_code put_key(struct registration *registration)
{
    const struct invocation *invocation = registration->invocation;
    struct baton_kv_options options = BATON_KV_OPTIONS_INIT;
    options.lease = baton_lease_id(registration->lease);
    const struct baton_kv_result *result;
    struct baton *client;
    enum baton_code code = baton_open(&invocation->options, &client);
    if (code == BATON_OK)
        code = baton_kv_put(client, baton_text(invocation->operands[1]),
                            baton_text(invocation->operands[2]), &options, &result);
    if (code != BATON_OK) {
        error_set(&registration->why, "%s", baton_message(client));
        baton_close(client);
        return code;
    }
    registration->revision = result->revision;
    baton_close(registration->client);
    registration->client = client;
    return code;
}

/* As when somebody deletes it, or registers it too and then ends. It needs no leader to see that.
 */
static bool key_is_missing(const struct registration *registration)
{
    struct baton_kv_options options = BATON_KV_OPTIONS_INIT;
    options.flags = BATON_KV_STALE | BATON_KV_KEYS_ONLY;
    const struct baton_kv *key;
    return baton_kv_get(registration->client, baton_text(registration->invocation->operands[1]),
                        &options, &key) == BATON_NOT_FOUND;
}

static void withdraw(struct registration *registration)
{
    baton_lease_close(registration->lease);
    registration->lease = NULL;
}

static enum baton_code enter(struct registration *registration)
{
    enum baton_code code = baton_lease_open(&registration->invocation->options,
                                            &registration->options, &registration->lease);
    if (code == BATON_OK)
        code = put_key(registration);
    else
        error_set(&registration->why, "%s", baton_lease_message(registration->lease));
    if (code != BATON_OK)
        withdraw(registration);
    return code;
}

/* The new key comes before the old lease goes, so a key that has lasted after all has no gap. */
static void enter_again(struct registration *registration)
{
    const char *key = registration->invocation->operands[1];
    struct baton_lease *lost = registration->lease;
    if (lost != NULL)
        complain("%s may be gone (%s)", key, baton_lease_message(lost));
    if (enter(registration) == BATON_OK)
        complain("registered %s again", key);
    baton_lease_close(lost);
}

static void keep_registered(struct registration *registration, struct tether *tether)
{
    supervisor_permit(&tether->supervisor,
                      (struct permit){1, PERMIT_NEVER, PERMIT_NEVER, PERMIT_NEVER, 0});
    for (;;) {
        tether_wait(tether, baton_lease_fd(registration->lease),
                    registration->lease != NULL ? LOOK_PAUSE_NS : RETRY_PAUSE_NS);
        if (tether->state > TETHER_RUNNING)
            return;
        if (baton_lease_check(registration->lease, NULL) != BATON_OK)
            enter_again(registration);
        else if (key_is_missing(registration) && put_key(registration) == BATON_OK)
            complain("%s was deleted: registered it again", registration->invocation->operands[1]);
    }
}

enum exit_status kv_register_run(const struct invocation *invocation)
{
    struct registration registration = {invocation, BATON_LEASE_OPTIONS_INIT, .lease = NULL};
    registration.options.ttl_ns = tether_ttl(invocation);
    struct tether tether;
    tether_open(&tether, invocation,
                (struct supervisor_plan){.words = invocation->operands + 3, .grace_ns = SECOND});
    enum baton_code code = enter(&registration);
    if (code != BATON_OK) {
        tether_close(&tether);
        return report_failure(code, registration.why.text);
    }
    if (invocation->json) {
        json_t *object = json_pack("{sI}", "revision", (json_int_t)registration.revision);
        print_json(with_lease(object, baton_lease_id(registration.lease)));
        (void)output_flush();
    }
    keep_registered(&registration, &tether);
    withdraw(&registration);
    baton_close(registration.client);
    tether_close(&tether);
    if (tether.state == TETHER_DONE)
        return (enum exit_status)tether.status;
    return fail_with(EXIT_FAILED, "the helper process has died, and took %s along", tether.name);
}
