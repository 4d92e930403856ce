/* What is served of the Auth service. */
#include "ports/etcd/outlook.h"
#include "ports/etcd/services.h"

static void refuse(struct call *call)
{
    call_finish(call, *(const struct status *)call->state);
}

void login_take(struct call *call, const ProtobufCMessage *request)
{
    const Etcd__LoginRequest *login = (const void *)request;
    char token[TOKEN_BYTES];
    uint64_t pause_ms = 0;
    struct status status =
        client_log_in(call->client, login->name, login->password, token, &pause_ms);
    if (login->password[0] != '\0')
        explicit_bzero(login->password, strlen(login->password));
    if (status.code != STATUS_OK) {
        call->state = arena_copy(&call->arena, &status, sizeof status);
        call_after(call, pause_ms, refuse);
        return;
    }
    Etcd__Header header = outlook_header(outlook_terms().revision);
    Etcd__LoginResponse response = {PROTOBUF_C_MESSAGE_INIT(&etcd__login_response__descriptor),
                                    &header, token};
    call_respond(call, &response.base);
}

void login_status(struct call *call, const ProtobufCMessage *request)
{
    (void)request;
    Etcd__Header header = outlook_header(outlook_terms().revision);
    Etcd__AuthStatusResponse response = {
        PROTOBUF_C_MESSAGE_INIT(&etcd__auth_status_response__descriptor), &header, true,
        gate_users() != NULL ? gate_users()->version : 0};
    call_respond(call, &response.base);
}
