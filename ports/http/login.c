#include "ports/http/login.h"

#include <microhttpd.h>
#include <string.h>

#include "ports/http/basic.h"

static const struct http_verdict admitted = {0};

static struct http_verdict refusal(unsigned status, const char *text)
{
    return (struct http_verdict){.status = status, .text = text};
}

static bool may_take_password(const struct http_caller *caller)
{
    return caller->is_encrypted || !tls_accept_is_on();
}

/* With 401 a client would be asked for the password that it must not send. */
static struct http_verdict refuse(const struct http_caller *caller, const char *text)
{
    return may_take_password(caller)
               ? refusal(MHD_HTTP_UNAUTHORIZED, text)
               : refusal(MHD_HTTP_FORBIDDEN, PLAIN_PASSWORD_TEXT ": log in over https");
}

static struct http_verdict fail(struct http_caller *caller)
{
    caller->has_failed = true;
    return (struct http_verdict){.pause_ms = caller->login.pause_ms};
}

static struct http_verdict log_in(struct http_caller *caller, struct credentials credentials)
{
    enum login_result result =
        gate_log_in(&caller->login, credentials, callers_free_places(caller->all));
    if (result == LOGIN_WRONG)
        return fail(caller);
    /* It needs no login, so one that cannot be had now is not held against it. */
    if (caller->standing == HTTP_LISTED)
        return admitted;
    if (result != LOGIN_OK)
        return refusal(MHD_HTTP_SERVICE_UNAVAILABLE,
                       result == LOGIN_EARLY ? LOGIN_EARLY_TEXT : LOGIN_CROWDED_TEXT);
    caller->standing = HTTP_USER;
    return gate_allows(&caller->caller, &(struct request){.kind = REQUEST_STATUS})
               ? admitted
               : refusal(MHD_HTTP_FORBIDDEN, "this user's role may not ask that");
}

static struct http_verdict log_in_by_password(struct http_caller *caller, enum basic_result found,
                                              const struct basic_pair *pair)
{
    if (found == BASIC_MALFORMED || !may_take_password(caller)) {
        gate_refuse(&caller->login, found == BASIC_MALFORMED
                                        ? "its Authorization header is malformed"
                                        : "it sent a password without TLS");
        return fail(caller);
    }
    size_t skipped = pair->name_length + 1;
    return log_in(caller, (struct credentials){pair->text, pair->name_length, pair->text + skipped,
                                               pair->length - skipped});
}

struct http_verdict http_log_in(struct http_caller *caller, const char *authorization)
{
    if (caller->has_failed)
        return refuse(caller, "that is no user's name and password, or certificate");
    struct basic_pair pair;
    enum basic_result found = basic_parse(authorization, &pair);
    if (found != BASIC_ABSENT) {
        struct http_verdict verdict = log_in_by_password(caller, found, &pair);
        explicit_bzero(&pair, sizeof pair);
        return verdict;
    }
    const char *name = caller->certified.text;
    if (caller->has_certificate)
        return log_in(caller, (struct credentials){.name = name, .name_length = strlen(name)});
    if (caller->standing == HTTP_LISTED)
        return admitted;
    return refuse(caller, "this address is not a member's, and http_allow does not list it: log "
                          "in as a user");
}
