/* A member on a scripted fabric: what it says of a peer's end, and which sessions it looks at. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/base/text.h"
#include "fabric/region.h"
#include "member/member.h"
#include "tests/sim/disk.h"
#include "tests/unit/core_support.h"

#define HEARTBEAT_NS MILLISECOND
#define PEER 1

struct host {
    struct fabric fabric; /* first, so that its functions can find the rest */
    struct fabric_event event;
    bool has_event;
    uint8_t beat[FABRIC_BEAT_BYTES];
    char log[4096];
    struct sim_disk *disk;
    struct store *store;
    struct member_memory memory;
    struct member *member;
    struct request noted; /* the latest that was audited */
    int audits;
    int denials;
};

static struct host watcher;
static struct host peer;
static uint64_t now_ns = SECOND;

static void publish(struct fabric *fabric, const void *beat)
{
    memcpy(((struct host *)fabric)->beat, beat, FABRIC_BEAT_BYTES);
}

static bool next(struct fabric *fabric, struct fabric_event *event)
{
    struct host *host = (struct host *)fabric;
    bool had_event = host->has_event;
    *event = host->event;
    host->has_event = false;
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

static bool may_rest(struct fabric *fabric)
{
    (void)fabric;
    return true;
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
    struct host *host = context;
    text_append(host->log, sizeof host->log, "%s\n", line);
}

static void note_request(void *context, void *client, const struct request *request,
                         struct slice payload)
{
    struct host *host = context;
    (void)client, (void)payload;
    host->noted = *request;
    host->audits++;
}

static void note_denial(void *context, void *client, const struct request *request)
{
    (void)client, (void)request;
    ((struct host *)context)->denials++;
}

static uint64_t draw(void *context)
{
    (void)context;
    return now_ns++;
}

static void start(struct host *host, int self)
{
    static const struct fabric_ops ops = {
        .disconnect = leave_link,
        .publish = publish,
        .read_beat = leave_link,
        .send = send_nowhere,
        .revoke = leave_grant,
        .abandon = leave_link,
        .next = next,
        .rest = may_rest,
        .wake = leave_grant,
    };
    struct member_settings settings = {
        .self = self,
        .configuration = {.members = 7, .voters = 7},
        .heartbeat_ns = HEARTBEAT_NS,
        .timeout_ns = 100 * HEARTBEAT_NS,
        .max_entry_bytes = 256,
    };
    struct member_host calls = {.context = host,
                                .submit = hold_job,
                                .drop_link = keep_link,
                                .note_request = note_request,
                                .note_denial = note_denial,
                                .log = note,
                                .random = draw};
    struct error error;
    *host = (struct host){.fabric.ops = &ops, .disk = sim_disk_new(1)};
    host->store = store_open(sim_disk_files(host->disk), MIB, &error);
    ck_assert_msg(host->store != NULL, "%s", error.text);
    host->memory = (struct member_memory){
        .keep = calloc(1, REGION_KEEP_BYTES),
        .granted = calloc(1, GRANTED_RING_OFFSET + MAX_RING_BYTES),
        .ring_bytes = MAX_RING_BYTES,
        .feed = calloc(1, member_feed_bytes(&settings)),
    };
    host->member =
        member_open(&settings, &host->memory, &host->fabric, host->store, &calls, now_ns, &error);
    ck_assert_msg(host->member != NULL, "%s", error.text);
}

static void end(struct host *host)
{
    member_close(host->member);
    store_close(host->store);
    sim_disk_free(host->disk);
    free(host->memory.keep);
    free(host->memory.granted);
    free(host->memory.feed);
}

static void show_watcher(enum fabric_event_kind kind)
{
    watcher.event = (struct fabric_event){
        .kind = kind, .peer = PEER, .data = peer.beat, .length = sizeof peer.beat, .why = "cut"};
    watcher.has_event = true;
    member_step(watcher.member, now_ns += HEARTBEAT_NS);
}

/* The watcher has seen the peer announce its stop, and has yet to see it go. */
static void setup(void)
{
    start(&watcher, 0);
    start(&peer, PEER);
    show_watcher(FABRIC_LINK_UP);
    member_stop(peer.member);
    member_step(peer.member, now_ns);
    show_watcher(FABRIC_BEAT);
}

static void teardown(void)
{
    end(&watcher);
    end(&peer);
}

static void close_connection(void)
{
    member_link_lost(watcher.member, PEER);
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

#define QUEUE_BYTES (64 * KIB)
#define CLIENT_BYTES (SESSION_PAGE_BYTES + 2 * QUEUE_BYTES)

struct client {
    struct session_page *page;
    struct queue requests;
    struct queue replies;
    struct member_session *session;
};

static struct client attach(struct rights rights)
{
    uint8_t *memory =
        mmap(NULL, CLIENT_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct session_page *page = (struct session_page *)memory;
    uint8_t *queues = memory + SESSION_PAGE_BYTES;
    return (struct client){page, queue_end(&page->requests, queues, QUEUE_BYTES),
                           queue_end(&page->replies, queues + QUEUE_BYTES, QUEUE_BYTES),
                           member_attach(watcher.member, page, queues, QUEUE_BYTES, rights, NULL)};
}

/* Gives whether the client had to ring. */
static bool ask_status(struct client *client)
{
    uint64_t before = queue_waiting(&client->replies);
    queue_put(&client->requests, &(struct request){.kind = REQUEST_STATUS}, sizeof(struct request));
    queue_publish(&client->requests);
    bool rings = atomic_exchange(&client->page->member_asleep, 0);
    if (rings)
        member_doorbell(client->session);
    member_step(watcher.member, ++now_ns);
    ck_assert_uint_gt(queue_waiting(&client->replies), before);
    return rings;
}

START_TEST(between_heartbeats_no_step_touches_a_quiet_session)
{
    struct client quiet = attach(ADMIN_RIGHTS);
    struct client latest = attach(ADMIN_RIGHTS);
    ck_assert(!ask_status(&quiet) && !ask_status(&latest));
    member_step(watcher.member, now_ns += SECOND);
    ck_assert(!member_polls(quiet.session) && member_polls(latest.session));

    ck_assert_int_eq(mprotect(quiet.page, CLIENT_BYTES, PROT_NONE), 0);
    ck_assert(!ask_status(&latest));
    member_rest(watcher.member);
    member_wake(watcher.member);
    ck_assert_int_eq(member_step(watcher.member, ++now_ns), MEMBER_IDLE);

    ck_assert_int_eq(mprotect(quiet.page, CLIENT_BYTES, PROT_READ | PROT_WRITE), 0);
    ck_assert(ask_status(&quiet));
    ck_assert(!ask_status(&quiet));
}
END_TEST

/* All zeros if the answer has to wait. */
static struct reply ask(struct client client, struct request request)
{
    struct reply reply = {0};
    queue_put(&client.requests, &request, sizeof request);
    queue_publish(&client.requests);
    member_doorbell(client.session);
    member_step(watcher.member, ++now_ns);
    if (queue_waiting(&client.replies) > 0)
        ring_read(&client.replies.ring, 0, &reply, sizeof reply);
    member_detach(client.session);
    munmap(client.page, CLIENT_BYTES);
    return reply;
}

START_TEST(a_request_above_the_role_is_denied_and_not_audited)
{
    struct rights rights = {.role = (uint8_t)_i};
    for (unsigned kind = 0; kind <= UINT8_MAX; kind++) {
        struct request request = {.kind = (uint8_t)kind, .sequence = 7};
        enum user_role needed = access_needed(&request);
        watcher.audits = watcher.denials = 0;
        struct reply reply = ask(attach(rights), request);
        ck_assert_int_eq(watcher.denials, rights.role < needed);
        ck_assert_int_eq(reply.status == REPLY_DENIED, rights.role < needed);
        if (needed == USER_NOBODY)
            ck_assert_msg(reply.status == REPLY_INVALID, "kind %u has no role", kind);
        if (reply.status == REPLY_DENIED)
            ck_assert(reply.kind == reply_kind_for(request.kind) && reply.value == needed &&
                      watcher.audits == 0);
    }
}
END_TEST

START_TEST(only_a_port_may_name_the_user)
{
    struct request request = {.kind = REQUEST_TRIM, .user = 9};
    ask(attach((struct rights){USER_ADMIN, .user = 5}), request);
    ck_assert_uint_eq(watcher.noted.user, 5);
    struct client port = attach(ADMIN_RIGHTS);
    member_mark_shared(port.session);
    ask(port, request);
    ck_assert_uint_eq(watcher.noted.user, 9);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("peer");
    tcase_add_checked_fixture(cases, setup, teardown);
    tcase_add_loop_test(cases, an_announced_stop_is_no_failure, 0, COUNT(signs));
    tcase_add_loop_test(cases, an_announcement_does_not_hold_for_the_next_life, 0, COUNT(signs));
    tcase_add_test(cases, between_heartbeats_no_step_touches_a_quiet_session);
    tcase_add_loop_test(cases, a_request_above_the_role_is_denied_and_not_audited, USER_NOBODY,
                        USER_ADMIN + 1);
    tcase_add_test(cases, only_a_port_may_name_the_user);
    return run_cases("member", cases);
}
