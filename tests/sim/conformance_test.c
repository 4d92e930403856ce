/* Holds the simulated fabric to the same contract as the real ones. */
#include <stdlib.h>

#include "tests/fabric/cluster.h"
#include "tests/sim/network.h"

static struct agenda agenda;
static struct network network;
static uint8_t granted[MEMBERS][GRANTED_BYTES];
static uint8_t feeds[MEMBERS][FEED_BYTES];

static void open_member(struct member *member, int index)
{
    member->granted = granted[index];
    member->feed = feeds[index];
    member->fabric = network_open(&network, index, granted[index], GRANTED_BYTES);
}

static void close_member(struct member *member, int index)
{
    (void)index;
    member->fabric->ops->close(member->fabric);
}

static void idle(void)
{
    agenda_run(&agenda, 20 * MICROSECOND);
}

static uint64_t now_ns(void)
{
    return agenda.now_ns;
}

/* Check runs each case in a process of its own, so the memory above starts zeroed. */
static void begin(void)
{
    static const struct harness harness = {open_member, close_member, idle, now_ns,
                                           20 * MILLISECOND};
    network_init(&network, &agenda,
                 (struct weather){.latency_ns = 50 * MICROSECOND,
                                  .late_odds = 10,
                                  .late_ns = MILLISECOND,
                                  .queue_messages = 32});
    cluster_begin(&harness);
}

static void end(void)
{
    cluster_end();
    network_free(&network);
    agenda_free(&agenda);
}

int main(void)
{
    Suite *suite = suite_create("sim");
    TCase *cases[] = {link_cases(), write_cases()};
    for (size_t i = 0; i < 2; i++) {
        tcase_add_checked_fixture(cases[i], begin, end);
        tcase_set_timeout(cases[i], 120);
        suite_add_tcase(suite, cases[i]);
    }
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
