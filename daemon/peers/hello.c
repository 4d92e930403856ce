#include "daemon/peers/hello.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SAME_FILE "put the same hosts file on every host, and restart the member that differs"
#define OTHER_CLUSTER \
    "one data folder is from another cluster: stop that member and move its folder away"

struct hello_header {
    uint32_t magic;
    uint32_t version;
    uint32_t sender;
    uint32_t receiver;
    struct identity identity;
};
_Static_assert(sizeof(struct hello_header) == 40, "the header is an exchanged format");

struct field_header {
    uint16_t tag;
    uint16_t length;
};

static const char *const setting_names[] = {
    [HELLO_NAME] = "name",
    [HELLO_FABRIC] = "fabric",
    [HELLO_DURABILITY] = "durability",
};

static void set_field(struct hello *hello, enum hello_field field, const char *text)
{
    (void)snprintf(hello->fields[field], HELLO_TEXT_BYTES, "%s", text);
}

void hello_make(struct hello *hello, const struct config *config, int sender, int receiver,
                struct identity identity, const struct configuration *configuration)
{
    *hello = (struct hello){
        .version = HELLO_VERSION,
        .sender = sender,
        .receiver = receiver,
        .identity = identity,
        .configuration = *configuration,
    };
    set_field(hello, HELLO_NAME, config->name);
    set_field(hello, HELLO_FABRIC, config_fabric_name(config->fabric));
    set_field(hello, HELLO_DURABILITY, config_durability_name(config->durability));
    (void)snprintf(hello->fields[HELLO_HEARTBEAT], HELLO_TEXT_BYTES, "%" PRIu64,
                   config->heartbeat_ns);
    (void)snprintf(hello->fields[HELLO_TIMEOUT], HELLO_TEXT_BYTES, "%" PRIu64, config->timeout_ns);
}

size_t hello_encode(const struct hello *hello, uint8_t bytes[HELLO_MAX_BYTES])
{
    struct hello_header header = {
        .magic = HELLO_MAGIC,
        .version = hello->version,
        .sender = (uint32_t)hello->sender,
        .receiver = (uint32_t)hello->receiver,
        .identity = hello->identity,
    };
    memcpy(bytes, &header, sizeof header);
    size_t length = sizeof header;
    for (size_t tag = 0; tag < HELLO_TEXTS; tag++) {
        struct field_header field = {(uint16_t)tag, (uint16_t)strlen(hello->fields[tag])};
        if (field.length == 0)
            continue;
        memcpy(bytes + length, &field, sizeof field);
        memcpy(bytes + length + sizeof field, hello->fields[tag], field.length);
        length += sizeof field + field.length;
    }
    struct field_header field = {HELLO_CONFIGURATION, 0};
    field.length =
        (uint16_t)configuration_encode(&hello->configuration, bytes + length + sizeof field);
    memcpy(bytes + length, &field, sizeof field);
    return length + sizeof field + field.length;
}

static bool decode_fields(struct hello *hello, const uint8_t *bytes, size_t length)
{
    struct field_header field;
    bool has_configuration = false;
    while (length >= sizeof field) {
        memcpy(&field, bytes, sizeof field);
        bytes += sizeof field;
        length -= sizeof field;
        if (field.length > length)
            return false;
        if (field.tag == HELLO_CONFIGURATION) {
            has_configuration = configuration_decode(&hello->configuration, bytes, field.length);
        } else if (field.tag < HELLO_TEXTS) {
            if (field.length >= HELLO_TEXT_BYTES)
                return false;
            memcpy(hello->fields[field.tag], bytes, field.length);
            hello->fields[field.tag][field.length] = '\0';
        }
        bytes += field.length;
        length -= field.length;
    }
    return length == 0 && has_configuration;
}

bool hello_decode(struct hello *hello, const void *bytes, size_t length)
{
    struct hello_header header = {0};
    memcpy(&header, bytes, min_u64(length, sizeof header));
    if (length < offsetof(struct hello_header, receiver) || header.magic != HELLO_MAGIC ||
        header.sender >= MAX_MEMBERS)
        return false;
    *hello = (struct hello){.version = header.version, .sender = (int)header.sender};
    if (header.version != HELLO_VERSION)
        return true;
    if (length < sizeof header || header.receiver >= MAX_MEMBERS)
        return false;
    hello->receiver = (int)header.receiver;
    hello->identity = header.identity;
    return decode_fields(hello, (const uint8_t *)bytes + sizeof header, length - sizeof header);
}

static const char *or_absent(const char *text)
{
    return text[0] != '\0' ? text : "absent";
}

static int compare_fields(const struct hello *ours, const struct hello *theirs, struct error *error)
{
    for (int tag = 0; tag <= HELLO_DURABILITY; tag++) {
        if (strcmp(ours->fields[tag], theirs->fields[tag]) != 0)
            return error_set(error, "%s is %s here but %s there; " SAME_FILE, setting_names[tag],
                             ours->fields[tag], or_absent(theirs->fields[tag]));
    }
    return 0;
}

/* Timings may differ, so that they can be changed one member at a time. */
static int compare_timing(const struct hello *beating, const struct hello *judging,
                          struct error *error)
{
    uint64_t heartbeat_ns = strtoull(beating->fields[HELLO_HEARTBEAT], NULL, 10);
    uint64_t timeout_ns = strtoull(judging->fields[HELLO_TIMEOUT], NULL, 10);
    if (heartbeat_ns <= timeout_ns / 3)
        return 0;
    return error_set(error,
                     "member %d's heartbeat of %g ms is too slow for member %d's timeout of %g ms, "
                     "which must be three times as long; " SAME_FILE,
                     beating->sender, (double)heartbeat_ns / (double)MILLISECOND, judging->sender,
                     (double)timeout_ns / (double)MILLISECOND);
}

static int compare_levels(const struct hello *ours, const struct hello *theirs, struct error *error)
{
    if (levels_overlap(ours->identity.levels, theirs->identity.levels))
        return 0;
    bool is_older = ours->identity.levels.highest < theirs->identity.levels.lowest;
    const struct hello *older = is_older ? ours : theirs;
    const struct hello *newer = is_older ? theirs : ours;
    return error_set(error,
                     "member %d's log is at feature level %" PRIu32 ", and member %d knows only up "
                     "to level %" PRIu32 "; run a newer Baton on member %d",
                     newer->sender, newer->identity.levels.lowest, older->sender,
                     older->identity.levels.highest, older->sender);
}

static int compare_all_but_lists(const struct hello *ours, const struct hello *theirs,
                                 struct error *error)
{
    if (ours->version != theirs->version)
        return error_set(error,
                         "the peer protocol's version is %" PRIu32 " here but %" PRIu32
                         " there; run the same version of Baton on every host",
                         ours->version, theirs->version);
    if (compare_levels(ours, theirs, error) != 0 || compare_fields(ours, theirs, error) != 0 ||
        compare_timing(ours, theirs, error) != 0 || compare_timing(theirs, ours, error) != 0)
        return -1;
    if (theirs->sender != ours->receiver || theirs->receiver != ours->sender)
        return error_set(error,
                         "this is member %d expecting member %d, but that is member %d expecting "
                         "member %d; check what their names resolve to",
                         ours->sender, ours->receiver, theirs->sender, theirs->receiver);
    uint64_t here = ours->identity.cluster_id;
    uint64_t there = theirs->identity.cluster_id;
    if (here != 0 && there != 0 && here != there)
        return error_set(
            error, "the cluster id is %016" PRIx64 " here but %016" PRIx64 " there; " OTHER_CLUSTER,
            here, there);
    return 0;
}

struct seat_text {
    char text[SEAT_ADDRESS_BYTES + sizeof "[]:65535"];
};

static struct seat_text describe_seat(const struct configuration *configuration, int member)
{
    const struct seat *seat = &configuration->seats[member];
    struct seat_text described = {"absent"};
    if (has_member(configuration->members, member))
        (void)snprintf(described.text, sizeof described.text,
                       strchr(seat->address, ':') != NULL ? "[%s]:%u" : "%s:%u", seat->address,
                       seat->port);
    return described;
}

static void explain_strangers(const struct hello *ours, const struct hello *theirs,
                              struct error *error)
{
    FOR_MEMBERS (member, ours->configuration.members | theirs->configuration.members) {
        if (configuration_agrees_on(&ours->configuration, &theirs->configuration, member))
            continue;
        error_set(error, "member %d is %s here but %s there; %s", member,
                  describe_seat(&ours->configuration, member).text,
                  describe_seat(&theirs->configuration, member).text,
                  ours->configuration.version == 0 ? SAME_FILE : OTHER_CLUSTER);
        return;
    }
    error_set(error,
              "this is member %d and that is member %d, which are not two members of the "
              "list; check each daemon's --index",
              ours->sender, theirs->sender);
}

/* Fails if `giver` has the newer list, and `taker` may not take it. */
static int compare_lineage(const struct hello *taker, const struct hello *giver,
                           struct error *error)
{
    switch (identity_judge_list(taker->identity, &taker->configuration, giver->identity,
                                &giver->configuration)) {
    case LIST_FOREIGN:
        return error_set(error,
                         "member %d has no log, but another list of members, so it may be another "
                         "cluster's; stop it and move its data folder away",
                         giver->sender);
    case LIST_PARTED:
        return error_set(
            error,
            "member %d has been through a recovery or restore that did not know member "
            "%d's list of members, so their logs have forked; stop the members of the "
            "side to give up, and move their data folders away",
            giver->sender, taker->sender);
    default:
        return 0;
    }
}

static bool has_parted_from(const struct hello *taker, const struct hello *giver)
{
    return identity_judge_list(taker->identity, &taker->configuration, giver->identity,
                               &giver->configuration) == LIST_PARTED;
}

bool hello_shows_fork(const struct hello *ours, const struct hello *theirs)
{
    return has_parted_from(ours, theirs) || has_parted_from(theirs, ours);
}

enum handshake_verdict hello_compare(const struct hello *ours, const struct hello *theirs,
                                     struct error *error)
{
    if (compare_all_but_lists(ours, theirs, error) != 0 ||
        compare_lineage(ours, theirs, error) != 0 || compare_lineage(theirs, ours, error) != 0)
        return HANDSHAKE_MISMATCH;
    enum handshake_verdict verdict = configuration_handshake(
        &ours->configuration, ours->sender, &theirs->configuration, theirs->sender);
    if (verdict == HANDSHAKE_MISMATCH)
        explain_strangers(ours, theirs, error);
    return verdict;
}
