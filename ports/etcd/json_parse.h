/* Turns untrusted text into jansson's tree, at a bounded cost, and with every integer exact. */
#ifndef BATON_PORTS_ETCD_JSON_PARSE_H
#define BATON_PORTS_ETCD_JSON_PARSE_H

#include <jansson.h>

#include "ports/etcd/memory.h"
#include "ports/etcd/status.h"

/* Of one request. A message takes up to two levels, and a client may spell out every default. */
#define JSON_MAX_DEPTH (2 * ETCD_MAX_DEPTH)
#define JSON_MAX_VALUES (2 * ETCD_MAX_FIELDS)

/* An integer that may be too long for jansson becomes a string of this and its digits. */
#define JSON_LONG_NUMBER_MARK '\0'

/* How many bytes of white space the text begins with. */
size_t json_space(const char *text, size_t length);

/*
 * Takes the object that the text begins with, or a null. `used` includes the space around it. The
 * caller frees the tree. A failure's text lies in the arena.
 */
struct status json_parse(const char *text, size_t length, size_t *used, struct arena *arena,
                         json_t **tree);

#endif
