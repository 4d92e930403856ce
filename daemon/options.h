/* batond's command line. */
#ifndef BATON_DAEMON_OPTIONS_H
#define BATON_DAEMON_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"

#define EXIT_USAGE 2

struct options {
    const char *path;    /* or NULL */
    int index;           /* or NO_MEMBER */
    uint64_t wait_ns;    /* for this host to get its address */
    const char *restore; /* a backup, or NULL */
    bool check;
    bool doctor;
    bool json;
    bool help;
    bool version;
};

extern const char options_help[];

int options_parse(struct options *options, int argc, char **argv, struct error *error);

#endif
