#include "daemon/greeter.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/wire/session_hello.h"

/* With no memory to give, the hello says that the member is busy. */
static bool send_hello(const struct greeter *greeter, int fd, int memory_fd)
{
    const struct place *place = greeter->place;
    struct session_hello hello = {
        .magic = SESSION_MAGIC,
        .version = SESSION_VERSION,
        .member = (uint32_t)place->self,
        .busy = memory_fd < 0,
        .address = place->address,
        .members = directory_digest(greeter->directory),
    };
    text_append(hello.hosts_file, sizeof hello.hosts_file, "%s", place->config.path);
    struct iovec part = {.iov_base = &hello, .iov_len = sizeof hello};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof memory_fd)] = {0};
    if (memory_fd >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        header->cmsg_len = CMSG_LEN(sizeof memory_fd);
        memcpy(CMSG_DATA(header), &memory_fd, sizeof memory_fd);
    }
    return sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof hello;
}

/* Gives the memory's descriptor. The seals keep a client from shrinking it under our mapping. */
static int make_memory(struct client *client, struct error *error)
{
    int fd = memfd_create("baton-session", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return error_system(error, "cannot make its shared memory");
    if (ftruncate(fd, SESSION_BYTES) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0) {
        client->memory = mmap(NULL, SESSION_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (client->memory != MAP_FAILED)
            return fd;
    }
    error_system(error, "cannot map its shared memory");
    close(fd);
    return -1;
}

static struct client *make_client(struct greeter *greeter, int *memory_fd, struct error *error)
{
    if (greeter->count == MEMBER_MAX_SESSIONS) {
        error_set(error, "there are already %d sessions", MEMBER_MAX_SESSIONS);
        return NULL;
    }
    struct client *client = calloc(1, sizeof *client);
    *memory_fd = client == NULL ? error_set(error, "out of memory") : make_memory(client, error);
    if (*memory_fd < 0) {
        free(client);
        return NULL;
    }
    LIST_INSERT_HEAD(&greeter->clients, client, admitted);
    greeter->count++;
    return client;
}

void greeter_admit(struct greeter *greeter, int fd, const struct caller *caller)
{
    struct caller who = caller != NULL ? *caller : caller_at_socket(fd);
    int memory_fd = -1;
    struct error error;
    struct client *client = make_client(greeter, &memory_fd, &error);
    if (client == NULL) {
        log_nuisance("turned away %s: %s", caller_text(&who).text, error.text);
        (void)send_hello(greeter, fd, -1);
        close(fd);
        return;
    }
    client->socket = fd;
    client->caller = who;
    client->shared = caller == NULL;
    bool greeted = send_hello(greeter, fd, memory_fd);
    close(memory_fd);
    if (!greeted ||
        !mailbox_post(greeter->protocol, &(struct mail){.kind = MAIL_CLIENT, .client = client}))
        greeter_release(greeter, client);
}

void greeter_release(struct greeter *greeter, struct client *client)
{
    LIST_REMOVE(client, admitted);
    greeter->count--;
    close(client->socket);
    munmap(client->memory, SESSION_BYTES);
    free(client);
}

void greeter_close(struct greeter *greeter)
{
    struct client *next = LIST_FIRST(&greeter->clients);
    while (next != NULL) {
        struct client *client = next;
        next = LIST_NEXT(client, admitted);
        greeter_release(greeter, client);
    }
}
