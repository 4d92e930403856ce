/* When copies to the segments wait for a client that reads through them. */
#include "member/disk/copy.h"
#include "tests/unit/replica_support.h"

#define ENOUGH_COPIES 10

static struct context context;
static struct disk disk;
static struct state state;
static struct meter meter;
static struct copier copier;

static void hold_job(void *host, struct disk_job *job)
{
    (void)host, (void)job;
}

static void start(struct rig *rig)
{
    start_rigs(3);
    establish();
    store(rig, true);
    context = (struct context){.now_ns = SECOND,
                               .replica = &rig->replica,
                               .log = &rig->replica.log,
                               .settings.timeout_ns = TIMEOUT,
                               .host.submit = hold_job};
    disk = (struct disk){.context = &context};
    state = (struct state){.context = &context};
    copier = (struct copier){&context, &disk, &state, &meter, .synced_ns = context.now_ns};
}

/* How many start one after another, with no time passing, while there is always more to copy. */
static int count_copies(bool with_syncs)
{
    struct log *log = &context.replica->log;
    int copies = 0;
    for (; copies < ENOUGH_COPIES; copies++) {
        add_entries(log, log_promise(log), 1);
        log->sync_wanted = with_syncs ? log->tail.position : 0;
        context.replica->can_save_ring = true; /* the rig has no disk on which to reserve room */
        copier_tend(&copier, NO_HOLD);
        if (!copier.job.busy)
            break;
        copier.job.result = STORE_OK;
        disk_finish(&disk, &copier.job);
    }
    return copies;
}

static void teardown(void)
{
    copier_close(&copier);
}

START_TEST(a_leader_makes_few_copies_for_each_buffer_that_a_reader_takes)
{
    start(&rigs[0]);
    ck_assert_int_eq(count_copies(false), ENOUGH_COPIES);
    for (int buffer = 0; buffer < 2; buffer++) {
        copier_note_scan(&copier);
        ck_assert_int_eq(count_copies(false), 3);
    }
}
END_TEST

START_TEST(a_reader_that_stays_away_holds_them_up_briefly)
{
    start(&rigs[0]);
    copier_note_scan(&copier);
    count_copies(false);
    ck_assert_uint_eq(copier.due_ns, context.now_ns + 3 * MILLISECOND);
    context.now_ns = copier.due_ns;
    ck_assert_int_eq(count_copies(false), ENOUGH_COPIES);
    ck_assert_uint_eq(copier.due_ns, UINT64_MAX);
}
END_TEST

START_TEST(a_sync_never_waits)
{
    start(&rigs[0]);
    copier_note_scan(&copier);
    ck_assert_int_eq(count_copies(true), ENOUGH_COPIES);
}
END_TEST

START_TEST(a_follower_never_waits)
{
    start(&rigs[1]);
    copier_note_scan(&copier);
    ck_assert_int_eq(count_copies(false), ENOUGH_COPIES);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("copy");
    tcase_add_checked_fixture(cases, NULL, teardown);
    tcase_add_test(cases, a_leader_makes_few_copies_for_each_buffer_that_a_reader_takes);
    tcase_add_test(cases, a_reader_that_stays_away_holds_them_up_briefly);
    tcase_add_test(cases, a_sync_never_waits);
    tcase_add_test(cases, a_follower_never_waits);
    return run_cases("copy", cases);
}
