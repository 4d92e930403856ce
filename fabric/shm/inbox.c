#include "fabric/shm/inbox.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "common/base/snapshot.h"
#include "fabric/shm/files.h"
#include "fabric/tmpfs.h"

static void view(struct inbox *inbox, struct inbox_file *file)
{
    inbox->file = file;
    inbox->queue = queue_end(&file->counters, file->bytes, sizeof file->bytes);
}

int inbox_create(struct inbox *inbox, const char *path, uint64_t id, struct error *error)
{
    struct inbox_file *file = tmpfs_create_mapped(path, sizeof *file, error);
    if (!file)
        return -1;
    file->id = id;
    view(inbox, file);
    return 0;
}

int inbox_attach(struct inbox *inbox, const char *path, uint64_t id, struct error *error)
{
    struct inbox_file *file = peer_file_map(path, O_RDWR, sizeof *file, error);
    if (!file)
        return -1;
    if (file->id != id) {
        munmap(file, sizeof *file);
        return error_set(error, "%s belongs to another link", path);
    }
    view(inbox, file);
    return 0;
}

void inbox_close(struct inbox *inbox)
{
    if (inbox->file)
        munmap(inbox->file, sizeof *inbox->file);
    inbox->file = NULL;
}

bool inbox_send(struct inbox *inbox, int bell, const void *bytes, size_t length)
{
    uint64_t header = length;
    if (!queue_has_room(&inbox->queue, sizeof header + align8(length)))
        return false;
    queue_put(&inbox->queue, &header, sizeof header);
    queue_put(&inbox->queue, bytes, length);
    queue_publish(&inbox->queue);

    /* Both ends swap this flag, so whichever comes second sees what the other did before. */
    if (atomic_exchange_explicit(&inbox->file->resting, 0, memory_order_acq_rel))
        bell_ring(bell);
    return true;
}

size_t inbox_receive(struct inbox *inbox, uint8_t message[MAX_MESSAGE_BYTES])
{
    struct queue *queue = &inbox->queue;
    uint64_t waiting = queue_waiting(queue);
    uint64_t length;
    ring_read(&queue->ring, queue->position, &length, sizeof length);
    snapshot_pin(&length);
    if (waiting > INBOX_QUEUE_BYTES || length == 0 || length > MAX_MESSAGE_BYTES ||
        sizeof length + align8(length) > waiting)
        return 0;

    /* Copied out, so that the sender cannot change it while it is being parsed. */
    ring_read(&queue->ring, queue->position + sizeof length, message, length);
    snapshot_pin(message);
    queue->position += sizeof length + align8(length);
    queue_release(queue);
    return length;
}

void inbox_rest(struct inbox *inbox)
{
    atomic_exchange_explicit(&inbox->file->resting, 1, memory_order_acq_rel);
}

void inbox_wake(struct inbox *inbox)
{
    atomic_store_explicit(&inbox->file->resting, 0, memory_order_relaxed);
}
