/* Which member of which cluster this process is. Fixed before any thread starts. */
#ifndef BATON_COMMON_CONFIG_PLACE_H
#define BATON_COMMON_CONFIG_PLACE_H

#include <sys/socket.h>

#include "common/config/config.h"

struct place {
    struct config config;
    int self;
    struct sockaddr_storage address; /* with the port for peers */
    struct sockaddr_storage listed;  /* where the others reach that: the same, but for `listen` */
    char data_folder[PATH_MAX];
    char runtime_folder[PATH_MAX];
};

#endif
