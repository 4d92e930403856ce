/*
 * One call of the API, between a transport, which carries its messages, and a method, which answers
 * them. Neither is called back from within a call of its own.
 */
#ifndef BATON_PORTS_ETCD_CALL_H
#define BATON_PORTS_ETCD_CALL_H

#include <protobuf-c/protobuf-c.h>

#include "ports/etcd/client.h"
#include "ports/etcd/memory.h"
#include "ports/etcd/turn.h"

struct call;

struct method {
    const char *grpc_path;
    const char *json_path; /* behind /v3, or NULL */
    const ProtobufCMessageDescriptor *request;
    /*
     * The call's first request is in its arena. If it takes a stream of them, each is gone once
     * this returns.
     */
    void (*take)(struct call *call, const ProtobufCMessage *request);
    enum request_kind
        needs;             /* it takes the role that such a request does. Zero: not even a login */
    bool serves_strangers; /* even so, if only with less */
    bool takes_stream;
    bool gives_stream;

    /* These may be NULL, and are called only once the method has set the call's `state`. */
    void (*resume)(struct call *call); /* there is room for output again, or the input has ended */
    void (*stop)(struct call *call);   /* it has ended, for whatever reason */

    const char *refusal; /* instead of all that: it is not served, and this says what to use */
};

struct transport {
    /* Adds the message to the call's output. */
    void (*encode)(struct call *call, const ProtobufCMessage *message);
    /* It has new output, has ended, or wants input again. This only plans a task. */
    void (*wake)(struct call *call);
};

struct call {
    const struct method *method;
    const struct transport *transport;
    void *stream;          /* the transport's */
    struct client *client; /* NULL once it is detached */
    struct rights rights;
    struct identity *identity; /* while it has its client; NULL for a stranger */
    bool needs_leader;

    struct arena arena;
    struct buffer input; /* the transport's: requests that have yet to be taken */
    struct buffer output;
    bool has_request;
    bool is_paused; /* the method takes no request for now */
    bool has_all_input;

    bool has_ended; /* with `status`, which follows the output */
    bool is_cut;    /* instead: its output is lost, so the transport must break the stream */
    struct status status;

    void *state;            /* the method's, in the arena */
    struct search *syncing; /* the one that waits for the leader */
    unsigned changes;  /* that it has sent, and that may be made. No failure may then deny that */
    bool is_applied;   /* its change has succeeded, and only its results are left to be read */
    uint64_t alarm_ms; /* with the next, for call_after() */
    void (*on_alarm)(struct call *call);

    /* The rest is private. */
    size_t references;
    size_t moved_bytes;
    uint64_t moved_ms;
    bool is_stopped;
    bool awaits_room;
    struct task task;
    LIST_ENTRY(call) siblings;
    LIST_ENTRY(call) timed_siblings;
};

/* For transports */

struct call_opening {
    const struct method *method; /* NULL if there is no such one */
    const char *token;           /* empty if there is none */
    bool needs_leader;
    bool is_from_browser;
};

/* It may have ended already. Input is then thrown away. */
struct call *call_open(struct client *client, const struct call_opening *opening,
                       const struct transport *transport, void *stream);

/* For the tasks that work for it. */
unsigned call_whose(const struct call *call);

/* The most that one of its requests may have, as protobuf. */
size_t call_message_limit(const struct call *call);

/* Adds to `input`, or ends the call if there is no memory for that. */
void call_add_input(struct call *call, const void *bytes, size_t length);

static inline bool call_wants_request(const struct call *call)
{
    return !call->has_ended && !call->is_paused;
}

/* For a call that wants one: takes a request, as untrusted protobuf. */
void call_take(struct call *call, const uint8_t *bytes, size_t length);

/* After the last has been taken. */
void call_end_input(struct call *call);

/* So much of `output` has gone. */
void call_consume_output(struct call *call, size_t length);

/* The transport is done with it, whether or not it has ended. */
void call_detach(struct call *call);

/* For methods. What is sent to a call that has ended is dropped. */

void call_send(struct call *call, const ProtobufCMessage *message);
void call_finish(struct call *call, struct status status);
void call_respond(struct call *call, const ProtobufCMessage *message); /* and finishes it */

/* Finishes it if that is a failure. */
bool call_fails(struct call *call, struct status status);

/* Whether a stream should be sent more now. If not, its method is resumed later. */
bool call_has_room(struct call *call);

/* The same for small responses, which need not wait for the user's other calls. */
bool call_is_being_read(struct call *call);

void call_resume_soon(struct call *call);

/* Whether it must gather no more, and so has been finished. */
bool call_is_overdrawn(struct call *call);

void call_pause(struct call *call, bool is_paused);

/* Whether its user may ask that too. If not, it has been finished. */
bool call_may(struct call *call, enum request_kind kind);

/* Unless it ends first. It is exact to a tick. */
void call_after(struct call *call, uint64_t delay_ms, void (*on_alarm)(struct call *call));

/* Keeps its memory, for work that outlasts it. */
void call_hold(struct call *call);
void call_release(struct call *call);

/* For the port */

size_t calls_count(void);
void calls_tick(void);
void calls_finish_all(struct status status);

#endif
