/* The user that a client's certificate names. */
#ifndef BATON_NET_COMMON_NAME_H
#define BATON_NET_COMMON_NAME_H

#include "common/wire/users.h"

struct X509_name_st;

struct common_name {
    char text[USER_NAME_BYTES];
};

/* It is empty unless the subject has exactly one common name, which could be a user's. */
struct common_name common_name_of(const struct X509_name_st *subject);

#endif
