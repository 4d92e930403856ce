/* When the leader finds a machine's snapshot due. */
#include "member/machines/registrar.h"
#include "tests/unit/runner.h"

#define GAP (64 * MIB)

static struct registry_version version;
static struct registry *const registry = &version.registry;
static struct log own = {.history.registries = {&version, 1}};
static const struct context context = {.settings.snapshot_gap_bytes = GAP, .log = &own};

static void add_machines(int count, uint64_t snapshot_bytes)
{
    for (int i = 0; i < count; i++)
        registry->machines[registry->count++] =
            (struct machine){.snapshot_bytes = snapshot_bytes, .name = "m"};
}

/* Takes one snapshot, if any is due. */
static bool take_snapshot(void)
{
    for (struct machine *machine = registry->machines;
         machine < registry->machines + registry->count; machine++) {
        if (snapshot_is_due(&context, machine, UINT64_MAX)) {
            machine->from = own.tail;
            own.tail.position += machine->snapshot_bytes;
            return true;
        }
    }
    return false;
}

START_TEST(a_lone_machine_is_due_after_twice_its_snapshot)
{
    add_machines(1, GIB);
    own.tail.position = 3 * GIB - 1;
    ck_assert(!take_snapshot());
    own.tail.position++;
    ck_assert(take_snapshot());
}
END_TEST

START_TEST(snapshots_together_take_a_third_of_the_log)
{
    static const struct {
        int large, small;
    } mixes[] = {{2, 0}, {4, 0}, {0, 14}, {3, 11}};
    add_machines(mixes[_i].large, GIB);
    add_machines(mixes[_i].small, GAP / 8);
    uint64_t written = 0;
    for (; written < 100 * GIB; written += 4 * MIB) {
        own.tail.position += 4 * MIB;
        for (int taken = 0; take_snapshot(); taken++)
            ck_assert_msg(taken < 100, "snapshots keep each other due");
    }
    ck_assert_uint_le(own.tail.position - written, written * 55 / 100);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("registrar");
    tcase_add_test(cases, a_lone_machine_is_due_after_twice_its_snapshot);
    tcase_add_loop_test(cases, snapshots_together_take_a_third_of_the_log, 0, 4);
    return run_cases("registrar", cases);
}
