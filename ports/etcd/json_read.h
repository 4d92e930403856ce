/* Turns untrusted JSON into protobuf, by the message's descriptor. */
#ifndef BATON_PORTS_ETCD_JSON_READ_H
#define BATON_PORTS_ETCD_JSON_READ_H

#include <protobuf-c/protobuf-c.h>

#include "ports/etcd/json_parse.h"

/*
 * Takes the object that the text begins with, as json_parse() does, and adds its fields to
 * `protobuf`. That has yet to pass decode(). A failure's text lies in the arena.
 */
struct status json_read(const ProtobufCMessageDescriptor *type, const char *text, size_t length,
                        size_t *used, struct arena *arena, struct buffer *protobuf);

#endif
