/*
 * A write lands between any two instructions of a follower's scan. What can go wrong depends on the
 * loads that the compiler chose, so this runs on the release build, one instruction at a time.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/replica_support.h"

#define WORD sizeof(uint64_t)
#define FEWEST_INSTRUCTIONS 50
#define EXIT_SKIPPED 77

static struct rig *const follower = &rigs[1];

struct landing {
    void *place;
    uint64_t words[sizeof(struct commit_slot) / WORD];
    size_t count;
    struct log_point tail;       /* where the log must end afterwards */
    struct log_point commit;     /* and what must be committed */
    struct log_point interim[2]; /* or, until the next scan, one of these */
};

static bool is_point(struct log_point a, struct log_point b)
{
    return point_is_same(a, b) && a.index == b.index;
}

static _Noreturn void scan_under_trace(const struct landing *landing)
{
    const struct log *log = &follower->replica.log;
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0)
        _exit(2);
    kill(getpid(), SIGSTOP);
    replica_follow(&follower->replica);
    kill(getpid(), SIGSTOP);
    bool is_sound = is_point(log->commit, landing->commit) ||
                    is_point(log->commit, landing->interim[0]) ||
                    is_point(log->commit, landing->interim[1]);
    replica_follow(&follower->replica);
    _exit(!is_sound || !is_point(log->tail, landing->tail) ||
          !is_point(log->commit, landing->commit));
}

static int next_status(pid_t child)
{
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return status;
}

/* False if the scan was over by then. */
static bool land_after(const struct landing *landing, int instructions)
{
    pid_t child = fork();
    if (child == 0)
        scan_under_trace(landing);
    int status = next_status(child);
    ck_assert_msg(WIFSTOPPED(status), "a process may not trace its child here");
    bool is_scanning = true;
    for (int i = 0; i < instructions && is_scanning; i++) {
        ptrace(PTRACE_SINGLESTEP, child, NULL, NULL);
        waitpid(child, &status, 0);
        is_scanning = WSTOPSIG(status) == SIGTRAP;
    }
    for (size_t i = 0; i < landing->count; i++)
        ck_assert_int_eq(
            ptrace(PTRACE_POKEDATA, child, (uint64_t *)landing->place + i, landing->words[i]), 0);
    while (WIFSTOPPED(status)) {
        ptrace(PTRACE_CONT, child, NULL, NULL);
        status = next_status(child);
    }
    ck_assert_msg(status == 0, "the log is wrong after a landing at instruction %d", instructions);
    return is_scanning;
}

static void land_at_every_instruction(const struct landing *landing)
{
    int instructions = 0;
    while (land_after(landing, instructions))
        instructions++;
    ck_assert_int_gt(instructions, FEWEST_INSTRUCTIONS);
}

static void setup(void)
{
    start_rigs(3);
    establish();
}

static const uint8_t kinds[] = {RECORD_ENTRY, RECORD_BATCH};

/* The words that decide where the log goes on, and the payload. */
static const size_t fields[] = {offsetof(struct record, checksum), offsetof(struct record, length),
                                offsetof(struct record, index), sizeof(struct record)};

START_TEST(a_word_of_a_record_lands_last)
{
    struct log *log = &follower->replica.log;
    struct record record = {.kind = kinds[_i / COUNT(fields)], .epoch = log_promise(log)};
    struct batch_item empty_entry = {0};
    record_write(&log->ring, log->tail, &record, slice_of(&empty_entry, sizeof empty_entry));
    struct landing landing = {
        .place = log->ring.bytes + log->tail.position + fields[_i % COUNT(fields)],
        .count = 1,
        .tail = point_after(log->tail, &record),
        .commit = log->commit,
        .interim = {log->commit, log->commit},
    };
    memcpy(landing.words, landing.place, WORD);
    *(uint8_t *)landing.place -= 1; /* which as a length leaves the record's size the same */
    land_at_every_instruction(&landing);
}
END_TEST

static struct commit_slot slot_of(struct log_point commit)
{
    struct commit_slot slot = {0, log_promise(&follower->replica.log), commit};
    slot.checksum = commit_slot_checksum(&slot);
    return slot;
}

START_TEST(a_later_commit_lands_on_an_earlier)
{
    struct log *log = &follower->replica.log;
    struct log_point earlier = land_entry(log, log->tail, log_promise(log));
    struct log_point later = land_entry(log, earlier, log_promise(log));
    struct log_point before = log->commit;
    log_scan(log);
    follower->memory.slot = slot_of(earlier);
    struct commit_slot slot = slot_of(later);
    struct landing landing = {.place = &follower->memory.slot,
                              .count = sizeof slot / WORD,
                              .tail = later,
                              .commit = later,
                              .interim = {before, earlier}};
    memcpy(landing.words, &slot, sizeof slot);
    land_at_every_instruction(&landing);
}
END_TEST

static bool may_trace(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0);
    int status = 1;
    return waitpid(child, &status, 0) == child && status == 0;
}

int main(void)
{
    if (!may_trace()) {
        puts("a process may not trace its child here");
        return EXIT_SKIPPED;
    }
    TCase *cases = tcase_create("landing");
    tcase_add_checked_fixture(cases, setup, NULL);
    tcase_add_loop_test(cases, a_word_of_a_record_lands_last, 0, COUNT(kinds) * COUNT(fields));
    tcase_add_test(cases, a_later_commit_lands_on_an_earlier);
    return run_cases("landing", cases);
}
