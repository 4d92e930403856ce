/* What a backup holds, as `baton backup` and `baton restore` tell it. */
#ifndef BATON_CLI_BACKUP_CONTENTS_H
#define BATON_CLI_BACKUP_CONTENTS_H

#include <jansson.h>

#include "common/wire/backup.h"
#include "common/wire/machine.h"

struct contents {
    char text[128];
};

/* Keeps the latest registry among these records, which have been checked. */
void contents_note(struct registry *registry, struct cursor records);

/* Such as "entries 3 to 9 with the keys and 2 machines". */
struct contents contents_text(const struct backup_head *head, const struct registry *registry);

/* Adds `keys` and `machines` to the object, and gives it back. */
json_t *contents_json(json_t *object, const struct registry *registry);

#endif
