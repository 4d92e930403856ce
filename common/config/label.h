/*
 * A note in a member's data and runtime folders of who last ran there. The default folders go by
 * the user and the cluster's name alone, so the hosts files of two clusters can lead to the same.
 */
#ifndef BATON_COMMON_CONFIG_LABEL_H
#define BATON_COMMON_CONFIG_LABEL_H

#include "common/config/members.h"

struct label {
    char address[MEMBER_TEXT_BYTES];
    char hosts_file[PATH_MAX]; /* empty if it is not known */
};

/* `parent` is a data_dir or a runtime_dir. False if that member's folder has no whole label. */
bool label_read(struct label *label, const char *parent, int member);

/* These two fail in silence: a full disk is no reason to stay down. */
void label_write(const struct config *config, const char *parent, int member);
void label_remove(const char *parent, int member);

/* Fails, naming both, if the label has neither that member's address nor this hosts file. */
int label_check(const struct label *label, const struct config *config, const char *parent,
                int member, struct error *error);

/* The same for the label in the folder. One that has none passes. */
int label_check_folder(const struct config *config, const char *parent, int member,
                       struct error *error);

#endif
