#include "net/caller.h"

#include <string.h>
#include <unistd.h>

#include "common/base/text.h"
#include "net/socket.h"
#include "net/socket_owner.h"

/* The socket's mode has kept out everybody else. */
struct caller caller_at_socket(int fd)
{
    struct ucred peer = {.uid = NO_USER};
    (void)getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return (struct caller){.user = peer.uid, .pid = peer.pid, .privileged = true};
}

struct caller caller_over_tcp(int diag, int fd, const struct sockaddr *from)
{
    struct caller caller = {.user = NO_USER};
    memcpy(&caller.address, from, socket_address_length(from));
    caller.privileged =
        socket_owner_find(diag, fd, &caller.user) && (caller.user == 0 || caller.user == geteuid());
    return caller;
}

struct caller_text caller_text(const struct caller *caller)
{
    struct caller_text name = {""};
    if (caller->user != NO_USER)
        text_append(name.text, sizeof name.text, "user %u", (unsigned)caller->user);
    else
        text_append(name.text, sizeof name.text, "the client");
    if (caller->address.ss_family == AF_UNSPEC) {
        text_append(name.text, sizeof name.text, " (pid %d)", caller->pid);
        return name;
    }
    char address[ADDRESS_TEXT_BYTES];
    address_format((const struct sockaddr *)&caller->address, address, sizeof address);
    text_append(name.text, sizeof name.text, " at %s", address);
    return name;
}
