#include "ports/audit.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/log_filter.h"
#include "common/base/text.h"

static const struct pace trim_pace = {.burst = 16, .interval_ns = 30 * SECOND};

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
    struct {
        struct in6_addr host;
        uid_t user;
    } subject = {.user = caller->user};
    struct sockaddr_in6 address;
    if (address_as_ipv6((const struct sockaddr *)&caller->address, &address))
        subject.host = address.sin6_addr;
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

void audit_request(const struct caller *caller, struct trim_tally *trims,
                   const struct request *request, struct slice payload)
{
    if (request->kind == REQUEST_TRIM) {
        count_trim(trims, request->trim.oldest_index);
        audit_flush_requests(caller, trims, false);
    } else if (request->kind == REQUEST_ADD_MEMBER) {
        log_addition(caller, request, payload);
    } else if (request->kind == REQUEST_REMOVE_MEMBER) {
        struct phrase what;
        (void)snprintf(what.text, sizeof what.text, "member %" PRIu64, request->change.member);
        log_asking(caller, "remove", what.text);
    } else if (request->kind == REQUEST_RECOVER && request->recover.start != 0) {
        log_asking(caller, "recover", "the cluster");
    } else if (request->kind == REQUEST_MACHINE && request->machine.step == MACHINE_DROP) {
        log_drop(caller, payload);
    }
}
