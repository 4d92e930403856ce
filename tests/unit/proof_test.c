/* The revoke proof, on the shm fabric and on copies of it that each have one fault. */
#include <check.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fabric/proof.h"
#include "tests/unit/runner.h"

#define PATIENCE_NS (60 * SECOND)

enum fault {
    NONE,
    REVOKE_DOES_NOTHING,
    LANDS_BUT_FAILS,
    LANDS_AFTER_FAILING,
    LANDS_IN_SILENCE,
    REFUSAL_LOOKS_COMPLETE,
    COMPLETES_WITHOUT_LANDING,
    NO_WRITE_WORKS,
    REFUSAL_NEVER_COMES,
    FIRST_LINK_BREAKS,
    NO_DEVICE,
};

static enum fault fault;
static char folder[64];
static struct fabric_ops real;
static struct fabric_ops faulty;
static uint8_t *owners_ring;
static uint64_t last_token;
static int attempts;

static void land_a_byte(void)
{
    owners_ring[LOOPBACK_RING_BYTES - 1] = (uint8_t)last_token;
}

static void faulty_revoke(struct fabric *fabric)
{
    if (fault != REVOKE_DOES_NOTHING)
        real.revoke(fabric);
}

static bool faulty_write(struct fabric *fabric, int peer, const struct piece *pieces, size_t count,
                         uint64_t token)
{
    last_token = token;
    if (fault == LANDS_BUT_FAILS || fault == LANDS_IN_SILENCE)
        land_a_byte();
    return real.write(fabric, peer, pieces, fault == COMPLETES_WITHOUT_LANDING ? 1 : count, token);
}

static bool faulty_next(struct fabric *fabric, struct fabric_event *event)
{
    if (!real.next(fabric, event))
        return false;
    bool refusal = event->kind == FABRIC_WRITE_FAILED;
    if (fault == REFUSAL_LOOKS_COMPLETE && refusal)
        *event = (struct fabric_event){.kind = FABRIC_WRITTEN, .token = last_token};
    if (fault == NO_WRITE_WORKS && event->kind == FABRIC_WRITTEN)
        *event = (struct fabric_event){.kind = FABRIC_WRITE_FAILED, .why = "no luck"};
    if (fault == FIRST_LINK_BREAKS && attempts == 1)
        *event = (struct fabric_event){.kind = FABRIC_LINK_DOWN, .why = "a hiccup"};
    if (fault == LANDS_AFTER_FAILING && event->kind == FABRIC_MESSAGE)
        land_a_byte();
    return !refusal || (fault != REFUSAL_NEVER_COMES && fault != LANDS_IN_SILENCE);
}

static struct fabric *open_faulty(const struct fabric_options *options, struct error *error)
{
    if (options->self == LOOPBACK_OWNER) {
        attempts++;
        owners_ring = options->region->granted + GRANTED_RING_OFFSET;
    } else if (fault == NO_DEVICE) {
        error_set(error, "no device");
        return NULL;
    }
    struct fabric *fabric = shm_fabric_open(options, error);
    ck_assert_msg(fabric != NULL, "%s", error->text);
    real = faulty = *fabric->ops;
    faulty.revoke = faulty_revoke;
    faulty.write = faulty_write;
    faulty.next = faulty_next;
    fabric->ops = &faulty;
    return fabric;
}

static struct proof prove(enum fault with, uint64_t patience_ns)
{
    fault = with;
    attempts = 0;
    strcpy(folder, "/dev/shm/baton-test-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(folder));
    struct proof proof;
    proof_run(&proof, open_faulty, &(struct fabric_options){.folder = folder}, patience_ns);
    ck_assert_msg(rmdir(folder) == 0, "the proof left files in %s", folder);
    return proof;
}

static const struct {
    enum fault fault;
    enum proof_verdict verdict;
    const char *why;
    int attempts;
} outcomes[] = {
    {NONE, PROOF_HELD, "revoked", 1},
    {REVOKE_DOES_NOTHING, PROOF_BROKEN, "landed after its grant was revoked", 1},
    {LANDS_BUT_FAILS, PROOF_BROKEN, "landed after its grant was revoked", 1},
    {LANDS_AFTER_FAILING, PROOF_BROKEN, "landed after its grant was revoked", 1},
    {LANDS_IN_SILENCE, PROOF_BROKEN, "landed after its grant was revoked", 1},
    {REFUSAL_LOOKS_COMPLETE, PROOF_BROKEN, "a revoked write was reported complete", 1},
    {COMPLETES_WITHOUT_LANDING, PROOF_BROKEN, "had not landed", 1},
    {NO_WRITE_WORKS, PROOF_UNFINISHED, "a granted write failed: no luck", 5},
    {FIRST_LINK_BREAKS, PROOF_HELD, "revoked", 2},
    {NO_DEVICE, PROOF_UNOPENED, "no device", 1},
};

START_TEST(each_fault_gets_its_verdict)
{
    struct proof proof = prove(outcomes[_i].fault, PATIENCE_NS);
    ck_assert_msg(strstr(proof.why.text, outcomes[_i].why) != NULL, "%s", proof.why.text);
    ck_assert_int_eq(proof.verdict, outcomes[_i].verdict);
    ck_assert_int_eq(attempts, outcomes[_i].attempts);
}
END_TEST

START_TEST(silence_is_neither_a_pass_nor_a_breach)
{
    struct proof proof = prove(REFUSAL_NEVER_COMES, 200 * MILLISECOND);
    ck_assert_int_eq(proof.verdict, PROOF_UNFINISHED);
    ck_assert_ptr_nonnull(strstr(proof.why.text, "time ran out"));
    ck_assert_uint_ge(proof.took_ns, 200 * MILLISECOND);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("proof");
    tcase_add_loop_test(cases, each_fault_gets_its_verdict, 0,
                        sizeof outcomes / sizeof outcomes[0]);
    tcase_add_test(cases, silence_is_neither_a_pass_nor_a_breach);
    return run_cases("proof", cases);
}
