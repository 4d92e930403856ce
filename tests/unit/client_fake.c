#include "tests/unit/client_fake.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/base/invariant.h"

struct fake fakes[FAKE_COUNT];
struct baton_options options;
uint8_t fake_payload[MAX_ENTRY_BYTES + 1];
void (*fake_meanwhile)(void);

static const struct configuration first_member = {
    .members = 1, .seats = {{.port = 7470, .address = "127.0.0.1"}}};
static char folder[256];
static char hosts_file[PATH_MAX];

void fakes_set_timeout(const char *timeout)
{
    FILE *file = fopen(hosts_file, "w");
    ck_assert_ptr_nonnull(file);
    fprintf(file, "127.0.0.1:7470\n127.0.0.1:7480\n[cluster]\n");
    fprintf(file, "timeout = %s\nruntime_dir = %s\ndata_dir = %s/data\n", timeout, folder, folder);
    ck_assert_int_eq(fclose(file), 0);
}

void fakes_setup(void)
{
    (void)snprintf(folder, sizeof folder, "/tmp/baton-client-%0120d-XXXXXX", 0);
    ck_assert_ptr_nonnull(mkdtemp(folder));
    (void)snprintf(hosts_file, sizeof hosts_file, "%s/hosts.conf", folder);
    fakes_set_timeout("60s");
    options = (struct baton_options){sizeof options, hosts_file, PATIENCE_NS, 0, 0};
    fake_meanwhile = NULL;
    for (int i = 0; i < FAKE_COUNT; i++) {
        fakes[i] = (struct fake){
            .index = i,
            .hello = {SESSION_MAGIC, SESSION_VERSION, (uint32_t)i, 0,
                      .members = configuration_digest_of(&first_member)},
            .memory_bytes = SESSION_BYTES,
            .seals = F_SEAL_SHRINK | F_SEAL_GROW,
        };
        pthread_mutex_init(&fakes[i].lock, NULL);
    }
}

static int remove_file(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)file, (void)type, (void)place;
    return remove(path);
}

void fakes_teardown(void)
{
    for (int i = 0; i < FAKE_COUNT; i++) {
        if (fakes[i].running)
            fake_stop(&fakes[i]);
    }
    ck_assert_int_eq(nftw(folder, remove_file, 4, FTW_DEPTH | FTW_PHYS), 0);
}

static void send_hello(const struct fake *fake, int socket, int memory)
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof memory)] = {0};
    struct session_hello hello = fake->hello;
    struct iovec bytes = {&hello, sizeof hello};
    struct msghdr message = {.msg_iov = &bytes,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof memory);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &memory, sizeof memory);
    (void)sendmsg(socket, &message, MSG_NOSIGNAL);
}

static void greet(struct fake *fake, int socket)
{
    int memory = memfd_create("session", MFD_ALLOW_SEALING);
    bool made = ftruncate(memory, (off_t)fake->memory_bytes) == 0 &&
                fcntl(memory, F_ADD_SEALS, fake->seals) == 0;
    uint8_t *bytes = mmap(NULL, SESSION_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    assert(made && bytes != MAP_FAILED && fake->session_count < FAKE_MAX_SESSIONS);
    struct session_page *page = (struct session_page *)bytes;
    uint8_t *queues = bytes + SESSION_PAGE_BYTES;
    page->leader_epoch = fake->epoch;
    page->commit = fake->commit;
    page->member_asleep = 1;
    fake->sessions[fake->session_count++] = (struct fake_session){
        socket, page, queue_end(&page->requests, queues, SESSION_QUEUE_BYTES),
        queue_end(&page->replies, queues + SESSION_QUEUE_BYTES, SESSION_QUEUE_BYTES)};
    send_hello(fake, socket, memory);
    close(memory);
}

static void *serve(void *argument)
{
    struct fake *fake = argument;
    for (bool stopping = false; !stopping;) {
        (void)poll(NULL, 0, 1);
        pthread_mutex_lock(&fake->lock);
        stopping = fake->stopping;
        int socket = fake->frozen ? -1 : accept(fake->listener, NULL, NULL);
        if (socket >= 0)
            greet(fake, socket);
        for (size_t i = 0; !fake->frozen && i < fake->session_count; i++)
            fake->sessions[i].page->pulse++;
        pthread_mutex_unlock(&fake->lock);
    }
    return NULL;
}

void fake_start(struct fake *fake, uint64_t epoch)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/node-%d", folder, fake->index);
    (void)mkdir(path, S_IRWXU);
    int place = open(path, O_PATH);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path,
                   "/proc/self/fd/%d/" SESSION_SOCKET_NAME, place);
    (void)unlink(address.sun_path);
    fake->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    ck_assert_int_eq(bind(fake->listener, (struct sockaddr *)&address, sizeof address), 0);
    ck_assert_int_eq(listen(fake->listener, FAKE_MAX_SESSIONS), 0);
    close(place);
    fake->epoch = epoch;
    fake->running = true;
    ck_assert_int_eq(pthread_create(&fake->thread, NULL, serve, fake), 0);
}

void fake_stop(struct fake *fake)
{
    pthread_mutex_lock(&fake->lock);
    fake->stopping = true;
    pthread_mutex_unlock(&fake->lock);
    pthread_join(fake->thread, NULL);
    close(fake->listener);
    for (size_t i = 0; i < fake->session_count; i++) {
        close(fake->sessions[i].socket);
        munmap(fake->sessions[i].page, SESSION_BYTES);
    }
    fake->session_count = 0;
    fake->running = fake->stopping = fake->frozen = false;
}

void fake_freeze(struct fake *fake)
{
    pthread_mutex_lock(&fake->lock);
    fake->frozen = true;
    pthread_mutex_unlock(&fake->lock);
}

static void ring_doorbell(struct fake_session *session)
{
    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_exchange(&session->page->client_asleep, 0) != 0)
        (void)send(session->socket, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void fake_set_epoch(struct fake *fake, uint64_t epoch)
{
    pthread_mutex_lock(&fake->lock);
    fake->epoch = epoch;
    for (size_t i = 0; i < fake->session_count; i++) {
        fake->sessions[i].page->leader_epoch = epoch;
        ring_doorbell(&fake->sessions[i]);
    }
    pthread_mutex_unlock(&fake->lock);
}

static size_t count_sessions(struct fake *fake)
{
    pthread_mutex_lock(&fake->lock);
    size_t count = fake->session_count;
    pthread_mutex_unlock(&fake->lock);
    return count;
}

static void pass_time(uint64_t since_ns)
{
    ck_assert_msg(clock_now_ns() - since_ns < PATIENCE_NS, "the library did not get in touch");
    if (fake_meanwhile != NULL)
        fake_meanwhile();
    else
        (void)poll(NULL, 0, 1);
}

void fake_await_sessions(struct fake *fake, size_t count)
{
    for (uint64_t start_ns = clock_now_ns(); count_sessions(fake) < count;)
        pass_time(start_ns);
}

struct fake_session *fake_session(struct fake *fake)
{
    size_t count = count_sessions(fake);
    return count > 0 ? &fake->sessions[count - 1] : NULL;
}

bool fake_has_request(struct fake *fake)
{
    const struct fake_session *session = fake_session(fake);
    return session != NULL && queue_waiting(&session->requests) > 0;
}

struct request fake_take(struct fake *fake, enum request_kind kind)
{
    for (uint64_t start_ns = clock_now_ns(); !fake_has_request(fake);)
        pass_time(start_ns);
    struct queue *queue = &fake_session(fake)->requests;
    struct request request;
    ring_read(&queue->ring, queue->position, &request, sizeof request);
    ck_assert_int_eq(request.kind, kind);
    ck_assert_uint_le(request.length, MAX_ENTRY_BYTES);
    ck_assert_uint_le(sizeof request + align8(request.length), queue_waiting(queue));
    ring_read(&queue->ring, queue->position + sizeof request, fake_payload, request.length);
    fake_payload[request.length] = '\0';
    queue->position += sizeof request + align8(request.length);
    queue_release(queue);
    return request;
}

void fake_reply(struct fake *fake, struct reply reply, const void *payload)
{
    struct fake_session *session = fake_session(fake);
    ck_assert(queue_has_room(&session->replies, sizeof reply + align8(reply.length)));
    queue_put(&session->replies, &reply, sizeof reply);
    if (payload != NULL)
        queue_put(&session->replies, payload, reply.length);
    queue_publish(&session->replies);
    ring_doorbell(session);
}

void fake_answer(struct fake *fake, enum reply_status status, uint64_t count, uint64_t value)
{
    struct reply reply = {.kind = REPLY_LEADER,
                          .status = status,
                          .count = (uint32_t)count,
                          .value = value,
                          .epoch = fake->epoch};
    fake_reply(fake, reply, NULL);
}
