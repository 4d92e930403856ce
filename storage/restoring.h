/*
 * A folder that is being filled from a backup. It carries a marker until it is whole, so that part
 * of a log never passes for all of it.
 */
#ifndef BATON_STORAGE_RESTORING_H
#define BATON_STORAGE_RESTORING_H

#include "common/base/error.h"
#include "storage/files.h"

enum folder_content {
    FOLDER_NO_DATA,
    FOLDER_HAS_DATA, /* any file of a state or a log */
    FOLDER_HALF_RESTORED,
};

/* Changes nothing. */
int restoring_survey(struct files *files, enum folder_content *content, struct error *error);

/* Sets the marker, and removes all the store's files. No store may be open, here or below. */
int restoring_begin(struct files *files, struct error *error);

/* Removes the marker. All else must have been synced. */
int restoring_end(struct files *files, struct error *error);

/* Removes all the store's files, and then the marker. */
int restoring_undo(struct files *files, struct error *error);

#endif
