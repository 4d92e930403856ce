/* Writes JSON as etcd does, to the end of a buffer. It never writes a line break of its own. */
#ifndef BATON_PORTS_ETCD_JSON_WRITE_H
#define BATON_PORTS_ETCD_JSON_WRITE_H

#include <protobuf-c/protobuf-c.h>

#include "ports/etcd/memory.h"

/* Between two texts, which go as they are. */
void json_write(struct buffer *output, const char *before, const ProtobufCMessage *message,
                const char *after);

/* The same for a string, which is quoted. */
void json_write_string(struct buffer *output, const char *before, const char *text,
                       const char *after);

#endif
