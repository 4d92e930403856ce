#include "ports/audit.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/log_filter.h"
#include "common/base/text.h"

static const struct pace trim_pace = {.burst = 16, .interval_ns = 30 * SECOND};

/* Denials can come faster than the log's queue is emptied, and would push other lines out of it. */
static const struct pace denial_pace = {.burst = 64, .interval_ns = 10 * MILLISECOND};
static _Thread_local uint64_t denials_paid_ns;

static _Atomic uint64_t denials;

struct phrase {
    char text[SEAT_ADDRESS_BYTES + 64];
};

static void count_trim(struct trim_tally *trims, uint64_t oldest_index)
{
    trims->count++;
    trims->furthest = max_u64(trims->furthest, oldest_index);
}

/* Empties the tally into words, unless there is nothing to log yet. */
static bool take_trims(struct trim_tally *trims, bool last, struct phrase *what)
{
    if (trims->count == 0 || (!last && !pace_admit(trim_pace, &trims->paid_ns, clock_now_ns())))
        return false;
    (void)snprintf(what->text, sizeof what->text, "the log before entry %" PRIu64, trims->furthest);
    if (trims->count > 1)
        text_append(what->text, sizeof what->text, " (the furthest of %" PRIu64 " trims)",
                    trims->count);
    trims->count = trims->furthest = 0;
    return true;
}

/* One user's or host's flood, over however many connections, must not hide another's line. */
static void log_asking(const struct caller *caller, const char *verb, const char *what)
{
    struct caller_source subject = caller_source(caller);
    log_about(&subject, sizeof subject, "%s asks to %s %s", caller_text(caller).text, verb, what);
}

void audit_flush_requests(const struct caller *caller, struct trim_tally *trims, bool last)
{
    struct phrase what;
    if (take_trims(trims, last, &what))
        log_asking(caller, "trim", what.text);
}

void audit_flush_trims(int via, struct trim_tally *trims, bool last)
{
    struct phrase what;
    if (!take_trims(trims, last, &what))
        return;
    if (via == NO_MEMBER)
        log_line("trimming %s, as retain asks", what.text);
    else
        log_line("trimming %s, as asked through member %d", what.text, via);
}

void audit_trim(int via, struct trim_tally *trims, uint64_t oldest_index)
{
    count_trim(trims, oldest_index);
    audit_flush_trims(via, trims, false);
}

static void log_addition(const struct caller *caller, const struct request *request,
                         struct slice payload)
{
    char address[SEAT_ADDRESS_BYTES] = "";
    size_t length = slice_length(payload);
    if (length < sizeof address)
        slice_copy(address, payload);
    bool valid = length < sizeof address && seat_address_is_valid(address, length);
    struct phrase what;
    (void)snprintf(what.text, sizeof what.text, "a member at %s, port %u", valid ? address : "?",
                   request->change.port);
    log_asking(caller, "add", what.text);
}

static void log_drop(const struct caller *caller, struct slice payload)
{
    char name[MACHINE_NAME_BYTES] = "";
    size_t length = slice_length(payload);
    if (length < sizeof name)
        slice_copy(name, payload);
    log_asking(caller, "drop the machine", machine_name_is_valid(name, length) ? name : "?");
}

static void log_user(const struct caller *caller, struct slice payload)
{
    struct user user = {0};
    slice_copy(&user, slice_part(payload, 0, min_u64(slice_length(payload), sizeof user)));
    bool valid = user_name_is_valid(user.name, strnlen(user.name, sizeof user.name));
    struct phrase what = {""};
    text_append(what.text, sizeof what.text, "'%s'", valid ? user.name : "?");
    if (user.role != USER_NOBODY)
        text_append(what.text, sizeof what.text, ", with the role %s", user_role_name(user.role));
    log_asking(caller, user.role != USER_NOBODY ? "add the user" : "remove the user", what.text);
}

static void log_member(const struct caller *caller, const char *verb, uint64_t member)
{
    struct phrase what;
    (void)snprintf(what.text, sizeof what.text, "member %" PRIu64, member);
    log_asking(caller, verb, what.text);
}

void audit_request(const struct caller *caller, struct trim_tally *trims,
                   const struct request *request, struct slice payload)
{
    if (request->kind == REQUEST_TRIM) {
        count_trim(trims, request->trim.oldest_index);
        audit_flush_requests(caller, trims, false);
    } else if (request->kind == REQUEST_ADD_MEMBER) {
        log_addition(caller, request, payload);
    } else if (request->kind == REQUEST_REMOVE_MEMBER) {
        log_member(caller, "remove", request->change.member);
    } else if (request->kind == REQUEST_TRANSFER) {
        log_member(caller, "hand leadership to", request->transfer.member);
    } else if (request->kind == REQUEST_RECOVER && request->recover.start != 0) {
        log_asking(caller, "recover", "the cluster");
    } else if (request_drops_machine(request)) {
        log_drop(caller, payload);
    } else if (request->kind == REQUEST_USER) {
        log_user(caller, payload);
    } else if (request->kind == REQUEST_SECRET && request->secret.rotate != 0) {
        log_asking(caller, "rotate", "the secret");
    } else if (request->kind == REQUEST_FAULT && request->fault.injection != INJECT_NONE) {
        log_asking(caller, "inject", "a fault");
    } else if (request->kind == REQUEST_BACKUP) {
        log_asking(caller, "take", "a backup");
    }
}

static const char *deed_of(const struct request *request)
{
    static const char *const deeds[] = {
        [REQUEST_APPEND] = "append",
        [REQUEST_TRANSFER] = "hand leadership over",
        [REQUEST_TRIM] = "trim the log",
        [REQUEST_ADD_MEMBER] = "add a member",
        [REQUEST_REMOVE_MEMBER] = "remove a member",
        [REQUEST_COMMAND] = "change keys",
        [REQUEST_MACHINE] = "change a machine",
        [REQUEST_USER] = "change the users",
        [REQUEST_VERIFY] = "verify the log",
        [REQUEST_RECOVER] = "recover the cluster",
        [REQUEST_FAULT] = "inject a fault",
        [REQUEST_SECRET] = "rotate the secret",
        [REQUEST_BACKUP] = "take a backup",
    };
    const char *deed = request->kind < sizeof deeds / sizeof *deeds ? deeds[request->kind] : NULL;
    return deed != NULL ? deed : "make that request";
}

/* With no port in it, a user's line repeats word for word, and so is thinned soonest. */
void audit_denial(const struct caller *caller, const struct request *request)
{
    atomic_fetch_add_explicit(&denials, 1, memory_order_relaxed);
    if (!pace_admit(denial_pace, &denials_paid_ns, clock_now_ns()))
        return;
    struct caller portless = *caller;
    if (caller->address.ss_family != AF_UNSPEC)
        portless.address = address_with_port(&caller->address, 0);
    struct caller_source subject = caller_source(caller);
    log_about(&subject, sizeof subject, "%s may not %s: that needs the role %s",
              caller_text(&portless).text, deed_of(request),
              user_role_name(access_needed(request)));
}

uint64_t audit_denial_count(void)
{
    return atomic_load_explicit(&denials, memory_order_relaxed);
}

void audit_revocation(const struct caller *caller, const char *why)
{
    log_nuisance("closed a connection of %s: %s", caller_text(caller).text, why);
}
