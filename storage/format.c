#include "storage/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define SEGMENT_PREFIX "segment"
#define HISTORY_PREFIX "history"
#define SPARE_PREFIX "spare"
#define FIELD "-%016" PRIx64
#define FIELD_DIGITS 16

static uint64_t envelope_checksum(const struct envelope *envelope)
{
    size_t skipped = sizeof envelope->checksum;
    return checksum_of((const uint8_t *)envelope + skipped,
                       sizeof *envelope - skipped + envelope->length, 0);
}

void envelope_seal(struct envelope *envelope, uint32_t magic, size_t length, uint64_t sequence)
{
    *envelope = (struct envelope){
        .magic = magic, .version = FORMAT_VERSION, .length = length, .sequence = sequence};
    envelope->checksum = envelope_checksum(envelope);
}

bool envelope_is_intact(const struct envelope *envelope, uint32_t magic, size_t room)
{
    return room >= sizeof *envelope && envelope->magic == magic &&
           envelope->length <= room - sizeof *envelope &&
           envelope->checksum == envelope_checksum(envelope);
}

struct file_name segment_name(uint64_t lineage, struct log_point start)
{
    struct file_name name;
    (void)snprintf(name.text, sizeof name.text, SEGMENT_PREFIX FIELD FIELD FIELD FIELD, lineage,
                   start.position, start.index, start.chain);
    return name;
}

struct file_name history_name(uint64_t lineage)
{
    struct file_name name;
    (void)snprintf(name.text, sizeof name.text, HISTORY_PREFIX FIELD, lineage);
    return name;
}

struct file_name spare_name(unsigned number)
{
    struct file_name name;
    (void)snprintf(name.text, sizeof name.text, SPARE_PREFIX FIELD, (uint64_t)number);
    return name;
}

static bool parse_name(const char *name, const char *prefix, uint64_t *fields, size_t count)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return false;
    name += strlen(prefix);
    for (size_t i = 0; i < count; i++, name += 1 + FIELD_DIGITS) {
        if (name[0] != '-' || strspn(name + 1, "0123456789abcdef") != FIELD_DIGITS)
            return false;
        fields[i] = strtoull(name + 1, NULL, 16);
    }
    return *name == '\0';
}

bool parse_segment_name(const char *name, uint64_t *lineage, struct log_point *start)
{
    uint64_t fields[4];
    if (!parse_name(name, SEGMENT_PREFIX, fields, 4))
        return false;
    *lineage = fields[0];
    *start = (struct log_point){fields[1], fields[2], fields[3]};
    return true;
}

bool parse_history_name(const char *name, uint64_t *lineage)
{
    return parse_name(name, HISTORY_PREFIX, lineage, 1);
}

bool is_spare_name(const char *name)
{
    uint64_t number = 0;
    return parse_name(name, SPARE_PREFIX, &number, 1);
}
