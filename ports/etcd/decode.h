/* Turns untrusted protobuf into a message. */
#ifndef BATON_PORTS_ETCD_DECODE_H
#define BATON_PORTS_ETCD_DECODE_H

#include <protobuf-c/protobuf-c.h>

#include "ports/etcd/memory.h"
#include "ports/etcd/status.h"

/* The message, and a failure's text, lie in the arena. Each of its enums has a known value. */
struct status decode(const ProtobufCMessageDescriptor *type, const uint8_t *bytes, size_t length,
                     struct arena *arena, ProtobufCMessage **message);

#endif
