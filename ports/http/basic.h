/* Reads the value of an Authorization header, for the scheme Basic (RFC 7617). */
#ifndef BATON_PORTS_HTTP_BASIC_H
#define BATON_PORTS_HTTP_BASIC_H

#include <stddef.h>

/* A name, a colon and a password. They are untrusted, and do not end in a zero byte. */
struct basic_pair {
    char text[256];
    size_t name_length;
    size_t length;
};

enum basic_result {
    BASIC_ABSENT, /* or the header is of another scheme */
    BASIC_MALFORMED,
    BASIC_FOUND,
};

/* `value` may be NULL. */
enum basic_result basic_parse(const char *value, struct basic_pair *pair);

#endif
