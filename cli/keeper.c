#include "cli/keeper.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/job.h"
#include "cli/turn.h"
#include "common/base/clock.h"
#include "common/wire/member.h"

#define LOOK_EVERY_MS 50
#define LOOK_WHILE_STOPPING_MS 2

struct order {
    uint64_t epoch;
    uint64_t until_ns;
};

enum stage {
    STAGE_IDLE,
    STAGE_RUNNING,
    STAGE_TERMINATING,
    STAGE_KILLING,
};

struct post {
    int socket;
    char *const *words;
    uint64_t grace_ns;
    struct order order;
    bool dismissed;

    enum stage stage;
    struct turn turn;
    uint64_t waited_epoch; /* the latest in which another keeper had the turn */
    struct job job;
    uint64_t epoch;       /* of the job */
    uint64_t spent_epoch; /* the latest in which it exited by itself, or could not start */
    uint64_t stopping_since_ns;
};

static void report(const struct post *post, enum keeper_event event, int value)
{
    struct keeper_report news = {event, value, post->epoch};
    (void)send(post->socket, &news, sizeof news, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void take_orders(struct post *post)
{
    while (!post->dismissed) {
        struct order order;
        ssize_t length = recv(post->socket, &order, sizeof order, MSG_DONTWAIT);
        if (length < 0 && errno == EAGAIN)
            return;
        post->dismissed = length != sizeof order;
        post->order = post->dismissed ? (struct order){0} : order;
    }
}

static void start(struct post *post, uint64_t epoch)
{
    post->epoch = epoch;
    pid_t other = turn_take(&post->turn, epoch_owner(epoch));
    if (other != 0) {
        if (post->waited_epoch != epoch)
            report(post, KEEPER_WAITING, other);
        post->waited_epoch = epoch;
    } else if (job_start(&post->job, post->words, epoch)) {
        post->stage = STAGE_RUNNING;
        report(post, KEEPER_STARTED, post->job.group);
    } else {
        post->spent_epoch = epoch;
        report(post, KEEPER_CANNOT_START, errno);
        turn_give_back(&post->turn);
    }
}

static void reap(struct post *post)
{
    bool gone = job_reap(&post->job);
    if (post->stage == STAGE_RUNNING && post->job.status != JOB_RUNNING)
        post->spent_epoch = post->epoch;
    if (!gone)
        return;
    post->stage = STAGE_IDLE;
    turn_give_back(&post->turn);
    report(post, post->spent_epoch == post->epoch ? KEEPER_EXITED : KEEPER_STOPPED,
           post->job.status);
}

static void obey(struct post *post, uint64_t now_ns)
{
    uint64_t wanted = post->order.epoch;
    if (now_ns >= post->order.until_ns || wanted == post->spent_epoch)
        wanted = 0;
    if (post->stage == STAGE_IDLE && wanted != 0) {
        start(post, wanted);
    } else if (post->stage == STAGE_RUNNING && wanted != post->epoch) {
        job_signal(&post->job, SIGTERM);
        job_signal(&post->job, SIGCONT);
        post->stage = STAGE_TERMINATING;
        post->stopping_since_ns = now_ns;
    } else if (post->stage == STAGE_TERMINATING &&
               now_ns - post->stopping_since_ns >= post->grace_ns) {
        job_signal(&post->job, SIGKILL);
        post->stage = STAGE_KILLING;
        report(post, KEEPER_KILLING, 0);
    }
}

/*
 * In a session of its own, so that a terminal's signals pass it by. It adopts the command's
 * orphans, since a group lasts for as long as one of its processes is not reaped.
 */
static _Noreturn void keep(struct post *post)
{
    if (setsid() < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        _exit(1);
    turn_open(&post->turn, post->words);
    while (!post->dismissed || post->stage != STAGE_IDLE) {
        struct pollfd orders = {.fd = post->dismissed ? -1 : post->socket, .events = POLLIN};
        (void)poll(&orders, 1,
                   post->stage > STAGE_RUNNING ? LOOK_WHILE_STOPPING_MS : LOOK_EVERY_MS);
        take_orders(post);
        reap(post);
        obey(post, clock_now_ns());
    }
    _exit(0);
}

bool keeper_start(struct keeper *keeper, char *const *words, uint64_t grace_ns)
{
    int ends[2];
    /* Were SIGCHLD ignored, no exit status would be kept. */
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    *keeper = (struct keeper){.pid = fork(), .socket = ends[0]};
    if (keeper->pid < 0)
        return false;
    if (keeper->pid == 0) {
        close(ends[0]);
        keep(&(struct post){.socket = ends[1], .words = words, .grace_ns = grace_ns});
    }
    close(ends[1]);
    return true;
}

void keeper_order(const struct keeper *keeper, uint64_t epoch)
{
    struct order order = {epoch, clock_now_ns() + KEEPER_ORDER_NS};
    (void)send(keeper->socket, &order, sizeof order, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void keeper_dismiss(const struct keeper *keeper)
{
    (void)shutdown(keeper->socket, SHUT_WR);
}

struct keeper_report keeper_hear(const struct keeper *keeper)
{
    struct keeper_report news;
    ssize_t length = recv(keeper->socket, &news, sizeof news, MSG_DONTWAIT);
    if (length == sizeof news)
        return news;
    return (struct keeper_report){.event =
                                      length < 0 && errno == EAGAIN ? KEEPER_NO_NEWS : KEEPER_GONE};
}

bool keeper_reap(const struct keeper *keeper)
{
    int status;
    close(keeper->socket);
    return waitpid(keeper->pid, &status, 0) == keeper->pid && status == 0;
}
