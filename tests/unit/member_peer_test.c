/* What a member says of a peer's end: an announced stop, or a failure. The fabric is a script. */
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "fabric/region.h"
#include "member/member.h"
#include "tests/sim/disk.h"
#include "tests/unit/core_support.h"

#define HEARTBEAT_NS MILLISECOND
#define PEER 1

struct member {
    struct fabric fabric; /* first, so that its functions can find the rest */
    struct fabric_event event;
    bool has_event;
    uint8_t beat[FABRIC_BEAT_BYTES];
    char log[4096];
    struct sim_disk *disk;
    struct store *store;
    struct member_memory memory;
    struct member *node;
};

static struct member watcher;
static struct member peer;
static uint64_t now_ns = SECOND;

static void publish(struct fabric *fabric, const void *beat)
{
    memcpy(((struct member *)fabric)->beat, beat, FABRIC_BEAT_BYTES);
}

static bool next(struct fabric *fabric, struct fabric_event *event)
{
    struct member *member = (struct member *)fabric;
    bool had_event = member->has_event;
    *event = member->event;
    member->has_event = false;
    return had_event;
}

static bool send_nowhere(struct fabric *fabric, int to, const void *bytes, size_t length)
{
    (void)fabric, (void)to, (void)bytes, (void)length;
    return true;
}

static void leave_link(struct fabric *fabric, int to)
{
    (void)fabric, (void)to;
}

static void leave_grant(struct fabric *fabric)
{
    (void)fabric;
}

static void hold_job(void *context, struct disk_job *job)
{
    (void)context, (void)job;
}

static void keep_link(void *context, int to)
{
    (void)context, (void)to;
}

static void note(void *context, const char *line)
{
    struct member *member = context;
    text_append(member->log, sizeof member->log, "%s\n", line);
}

static uint64_t draw(void *context)
{
    (void)context;
    return now_ns++;
}

static void start(struct member *member, int self)
{
    static const struct fabric_ops ops = {
        .disconnect = leave_link,
        .publish = publish,
        .read_beat = leave_link,
        .send = send_nowhere,
        .revoke = leave_grant,
        .abandon = leave_link,
        .next = next,
    };
    struct member_settings settings = {
        .self = self,
        .configuration = {.members = 7, .voters = 7},
        .heartbeat_ns = HEARTBEAT_NS,
        .timeout_ns = 100 * HEARTBEAT_NS,
        .max_entry_bytes = 256,
    };
    struct member_host host = {
        .context = member, .submit = hold_job, .drop_link = keep_link, .log = note, .random = draw};
    struct error error;
    *member = (struct member){.fabric.ops = &ops, .disk = sim_disk_new(1)};
    member->store = store_open(sim_disk_files(member->disk), MIB, &error);
    ck_assert_msg(member->store != NULL, "%s", error.text);
    member->memory = (struct member_memory){
        .keep = calloc(1, REGION_KEEP_BYTES),
        .granted = calloc(1, GRANTED_RING_OFFSET + MAX_RING_BYTES),
        .ring_bytes = MAX_RING_BYTES,
        .feed = calloc(1, member_feed_bytes(&settings)),
    };
    member->node = member_open(&settings, &member->memory, &member->fabric, member->store, &host,
                               now_ns, &error);
    ck_assert_msg(member->node != NULL, "%s", error.text);
}

static void end(struct member *member)
{
    member_close(member->node);
    store_close(member->store);
    sim_disk_free(member->disk);
    free(member->memory.keep);
    free(member->memory.granted);
    free(member->memory.feed);
}

static void show_watcher(enum fabric_event_kind kind)
{
    watcher.event = (struct fabric_event){
        .kind = kind, .peer = PEER, .data = peer.beat, .length = sizeof peer.beat, .why = "cut"};
    watcher.has_event = true;
    member_step(watcher.node, now_ns += HEARTBEAT_NS);
}

/* The watcher has seen the peer announce its stop, and has yet to see it go. */
static void setup(void)
{
    start(&watcher, 0);
    start(&peer, PEER);
    show_watcher(FABRIC_LINK_UP);
    member_stop(peer.node);
    member_step(peer.node, now_ns);
    show_watcher(FABRIC_BEAT);
}

static void teardown(void)
{
    end(&watcher);
    end(&peer);
}

static void close_connection(void)
{
    member_link_lost(watcher.node, PEER);
}

static void leave_crash_mark(void)
{
    show_watcher(FABRIC_CRASHED);
}

static void break_link(void)
{
    show_watcher(FABRIC_LINK_DOWN);
}

static const struct {
    void (*show)(void);
    const char *as_failure;
} signs[] = {
    {close_connection, "the connection to member 1 closed"},
    {leave_crash_mark, "member 1 has left its crash mark"},
    {break_link, "dropping the link to member 1: cut"},
};

#define AS_STOP "member 1 has stopped, as it announced"

static void expect_said(const char *text, const char *not_text)
{
    ck_assert_msg(strstr(watcher.log, text) != NULL && strstr(watcher.log, not_text) == NULL, "%s",
                  watcher.log);
}

START_TEST(an_announced_stop_is_no_failure)
{
    signs[_i].show();
    expect_said(AS_STOP, signs[_i].as_failure);
}
END_TEST

START_TEST(an_announcement_does_not_hold_for_the_next_life)
{
    close_connection();
    show_watcher(FABRIC_LINK_UP);
    watcher.log[0] = '\0';
    signs[_i].show();
    expect_said(signs[_i].as_failure, AS_STOP);
}
END_TEST

int main(void)
{

    TCase *cases = tcase_create("peer");
    tcase_add_checked_fixture(cases, setup, teardown);
    tcase_add_loop_test(cases, an_announced_stop_is_no_failure, 0, COUNT(signs));
    tcase_add_loop_test(cases, an_announcement_does_not_hold_for_the_next_life, 0, COUNT(signs));
    return run_cases("node", cases);
}
