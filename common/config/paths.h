/* Where the hosts file and the members' folders are. */
#ifndef BATON_COMMON_CONFIG_PATHS_H
#define BATON_COMMON_CONFIG_PATHS_H

#include "common/config/config.h"

/* The hosts file to read when none is named, or NULL. */
const char *config_paths_find_file(struct error *error);

/* Names the same file from any working directory. */
int config_paths_absolute(char absolute[PATH_MAX], const char *path, struct error *error);

/* Makes a path from the hosts file absolute. `file` is that file's absolute path. */
int config_paths_expand(char path[PATH_MAX], const char *value, const char *file,
                        struct error *error);

/* Fills in the folders that the file left unset, and the group unless it was chosen. */
int config_paths_set_defaults(struct config *config, bool group_chosen, struct error *error);

#endif
