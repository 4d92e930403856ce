#include "tests/sim/disk.h"

#include <errno.h>
#include <stdlib.h>

#include "common/base/bounds.h"
#include "common/base/invariant.h"
#include "tests/sim/disk_file.h"

#define MAX_HANDLES 32

/* The empty string is the lack of a name. */
struct name {
    char text[SIM_DISK_NAME_BYTES];
};

struct inode {
    struct inode *next;
    struct disk_file file;
    struct name name;
    struct name durable_name;
    size_t handles;
};

/* A create, rename or remove that is not yet durable. */
struct naming {
    struct inode *inode;
    struct name name;
};

struct sim_disk {
    struct files files; /* first, so that one pointer is both */
    uint64_t random;
    sim_disk_hook *hook;
    void *hook_context;
    bool is_down;
    bool fails_next[SIM_DISK_OPERATIONS];
    uint64_t limit;
    struct inode *inodes;
    struct inode *handles[MAX_HANDLES];
    struct naming *namings;
    size_t naming_count;
};

static struct sim_disk *disk_of(struct files *files)
{
    return (struct sim_disk *)files;
}

static struct inode *find(const struct sim_disk *disk, const char *name)
{
    struct inode *inode = disk->inodes;
    while (inode != NULL && strcmp(inode->name.text, name) != 0)
        inode = inode->next;
    return inode;
}

static struct disk_file *file_of(struct files *files, int handle)
{
    assert(handle >= 0 && handle < MAX_HANDLES && disk_of(files)->handles[handle] != NULL);
    return &disk_of(files)->handles[handle]->file;
}

static void set_name(struct sim_disk *disk, struct inode *inode, const char *text)
{
    struct name name = {0};
    assert(strlen(text) < sizeof name.text);
    memcpy(name.text, text, strlen(text));
    inode->name = name;
    struct naming *namings = reallocarray(disk->namings, disk->naming_count + 1, sizeof *namings);
    assert(namings != NULL);
    disk->namings = namings;
    namings[disk->naming_count++] = (struct naming){inode, name};
}

static void make_durable(struct sim_disk *disk, const struct naming *naming)
{
    for (struct inode *inode = disk->inodes; inode != NULL; inode = inode->next) {
        if (strcmp(inode->durable_name.text, naming->name.text) == 0)
            inode->durable_name.text[0] = '\0';
    }
    naming->inode->durable_name = naming->name;
}

/* Forgets unsynced namings, and frees the files that nothing refers to any more. */
static void settle_names(struct sim_disk *disk)
{
    disk->naming_count = 0;
    for (struct inode **link = &disk->inodes; *link != NULL;) {
        struct inode *inode = *link;
        inode->name = inode->durable_name;
        if (inode->name.text[0] != '\0' || inode->handles > 0) {
            link = &inode->next;
            continue;
        }
        *link = inode->next;
        disk_file_free(&inode->file);
        free(inode);
    }
}

uint64_t sim_disk_used(const struct sim_disk *disk)
{
    uint64_t used = 0;
    for (const struct inode *inode = disk->inodes; inode != NULL; inode = inode->next) {
        if (inode->name.text[0] != '\0' || inode->handles > 0)
            used += inode->file.cached.size;
    }
    return used;
}

static uint64_t free_bytes(const struct sim_disk *disk)
{
    if (disk->limit == SIM_DISK_UNLIMITED)
        return UINT32_MAX;
    return disk->limit - min_u64(disk->limit, sim_disk_used(disk));
}

/* Runs the hook, and says whether the operation is to fail. */
static bool fails(struct files *files, enum sim_disk_operation operation)
{
    struct sim_disk *disk = disk_of(files);
    if (!disk->is_down && disk->hook != NULL)
        disk->hook(disk->hook_context, operation);
    bool chosen = disk->fails_next[operation];
    disk->fails_next[operation] = false;
    return disk->is_down || chosen;
}

static int new_handle(struct sim_disk *disk, struct inode *inode)
{
    int handle = 0;
    while (handle < MAX_HANDLES && disk->handles[handle] != NULL)
        handle++;
    assert(handle < MAX_HANDLES);
    disk->handles[handle] = inode;
    inode->handles++;
    return handle;
}

static int open_file(struct files *files, const char *name)
{
    if (fails(files, SIM_DISK_OPEN))
        return -EIO;
    struct inode *inode = find(disk_of(files), name);
    return inode == NULL ? -ENOENT : new_handle(disk_of(files), inode);
}

static int create_file(struct files *files, const char *name)
{
    struct sim_disk *disk = disk_of(files);
    if (fails(files, SIM_DISK_CREATE))
        return -EIO;
    struct inode *inode = find(disk, name);
    if (inode == NULL) {
        if (free_bytes(disk) == 0)
            return -ENOSPC;
        inode = calloc(1, sizeof *inode);
        assert(inode != NULL);
        inode->next = disk->inodes;
        disk->inodes = inode;
        set_name(disk, inode, name);
    }
    disk_file_resize(&inode->file, 0);
    return new_handle(disk, inode);
}

static void close_file(struct files *files, int handle)
{
    struct sim_disk *disk = disk_of(files);
    if (disk->is_down)
        return;
    assert(file_of(files, handle) != NULL);
    disk->handles[handle]->handles--;
    disk->handles[handle] = NULL;
}

static int64_t file_size(struct files *files, int handle)
{
    return fails(files, SIM_DISK_SIZE) ? -EIO : (int64_t)file_of(files, handle)->cached.size;
}

static int64_t read_file(struct files *files, int handle, uint64_t offset, void *buffer,
                         size_t length)
{
    if (fails(files, SIM_DISK_READ))
        return -EIO;
    const struct disk_image *cached = &file_of(files, handle)->cached;
    if (offset >= cached->size)
        return 0;
    length = min_u64(length, cached->size - offset);
    memcpy(buffer, cached->bytes + offset, length);
    return (int64_t)length;
}

static int write_file(struct files *files, int handle, uint64_t offset, struct slice bytes)
{
    if (fails(files, SIM_DISK_WRITE))
        return -EIO;
    struct disk_file *file = file_of(files, handle);
    uint64_t largest = file->cached.size + free_bytes(disk_of(files));
    for (int i = 0; i < 2; i++) {
        size_t length = min_u64(bytes.length[i], largest - min_u64(largest, offset));
        disk_file_write(file, offset, bytes.part[i], length);
        if (length < bytes.length[i])
            return -ENOSPC;
        offset += length;
    }
    return 0;
}

static int truncate_file(struct files *files, int handle, uint64_t size)
{
    if (fails(files, SIM_DISK_TRUNCATE))
        return -EIO;
    disk_file_resize(file_of(files, handle), size);
    return 0;
}

static int allocate_file(struct files *files, int handle, uint64_t size)
{
    if (fails(files, SIM_DISK_ALLOCATE))
        return -EIO;
    struct disk_file *file = file_of(files, handle);
    if (size > file->cached.size + free_bytes(disk_of(files)))
        return -ENOSPC;
    disk_file_resize(file, max_u64(size, file->cached.size));
    return 0;
}

static int sync_file(struct files *files, int handle)
{
    if (!fails(files, SIM_DISK_SYNC)) {
        disk_file_sync(file_of(files, handle));
        return 0;
    }
    if (!disk_of(files)->is_down)
        disk_file_fail_sync(file_of(files, handle), &disk_of(files)->random);
    return -EIO;
}

static int rename_file(struct files *files, const char *from, const char *to)
{
    if (fails(files, SIM_DISK_RENAME))
        return -EIO;
    struct inode *inode = find(disk_of(files), from);
    if (inode == NULL)
        return -ENOENT;
    struct inode *replaced = find(disk_of(files), to);
    if (replaced != NULL)
        replaced->name.text[0] = '\0';
    set_name(disk_of(files), inode, to);
    return 0;
}

static int remove_file(struct files *files, const char *name)
{
    if (fails(files, SIM_DISK_REMOVE))
        return -EIO;
    struct inode *inode = find(disk_of(files), name);
    if (inode == NULL)
        return -ENOENT;
    set_name(disk_of(files), inode, "");
    return 0;
}

static int list_files(struct files *files, files_visitor *visit, void *context)
{
    if (fails(files, SIM_DISK_LIST))
        return -EIO;
    for (struct inode *inode = disk_of(files)->inodes; inode != NULL; inode = inode->next) {
        struct name name = inode->name;
        if (name.text[0] != '\0' && !visit(context, name.text))
            break;
        /* A power loss during the visit may have freed the inode. */
        if (disk_of(files)->is_down)
            return -EIO;
    }
    return 0;
}

static int sync_folder(struct files *files)
{
    struct sim_disk *disk = disk_of(files);
    if (fails(files, SIM_DISK_SYNC_FOLDER))
        return -EIO;
    for (size_t i = 0; i < disk->naming_count; i++)
        make_durable(disk, &disk->namings[i]);
    settle_names(disk);
    return 0;
}

struct sim_disk *sim_disk_new(uint64_t seed)
{
    struct sim_disk *disk = calloc(1, sizeof *disk);
    assert(disk != NULL);
    disk->random = seed;
    disk->limit = SIM_DISK_UNLIMITED;
    disk->files = (struct files){
        .folder = "simulated",
        .open = open_file,
        .create = create_file,
        .close = close_file,
        .size = file_size,
        .read = read_file,
        .write = write_file,
        .truncate = truncate_file,
        .allocate = allocate_file,
        .sync = sync_file,
        .rename = rename_file,
        .remove = remove_file,
        .list = list_files,
        .sync_folder = sync_folder,
    };
    return disk;
}

void sim_disk_free(struct sim_disk *disk)
{
    sim_disk_wipe(disk);
    free(disk->namings);
    free(disk);
}

struct files *sim_disk_files(struct sim_disk *disk)
{
    return &disk->files;
}

void sim_disk_set_hook(struct sim_disk *disk, sim_disk_hook *hook, void *context)
{
    disk->hook = hook;
    disk->hook_context = context;
}

void sim_disk_kill(struct sim_disk *disk)
{
    for (int handle = 0; handle < MAX_HANDLES; handle++) {
        if (disk->handles[handle] != NULL)
            close_file(&disk->files, handle);
    }
    memset(disk->fails_next, 0, sizeof disk->fails_next);
    disk->is_down = true;
}

void sim_disk_lose_power(struct sim_disk *disk)
{
    sim_disk_kill(disk);
    for (size_t i = 0; i < disk->naming_count; i++) {
        if (disk_random(&disk->random, 2))
            make_durable(disk, &disk->namings[i]);
    }
    settle_names(disk);
    for (struct inode *inode = disk->inodes; inode != NULL; inode = inode->next)
        disk_file_lose_power(&inode->file, &disk->random);
}

void sim_disk_wipe(struct sim_disk *disk)
{
    sim_disk_kill(disk);
    for (struct inode *inode = disk->inodes; inode != NULL; inode = inode->next)
        inode->durable_name.text[0] = '\0';
    settle_names(disk);
}

bool sim_disk_is_down(const struct sim_disk *disk)
{
    return disk->is_down;
}

void sim_disk_resume(struct sim_disk *disk)
{
    disk->is_down = false;
}

void sim_disk_fail_next(struct sim_disk *disk, enum sim_disk_operation operation)
{
    disk->fails_next[operation] = true;
}

void sim_disk_set_limit(struct sim_disk *disk, uint64_t bytes)
{
    disk->limit = bytes;
}

size_t sim_disk_open_handles(const struct sim_disk *disk)
{
    size_t count = 0;
    for (int handle = 0; handle < MAX_HANDLES; handle++)
        count += disk->handles[handle] != NULL;
    return count;
}

bool sim_disk_pick_bit(struct sim_disk *disk, const char *prefix, uint64_t offset,
                       struct sim_disk_bit *bit)
{
    uint64_t candidates = 0;
    for (const struct inode *inode = disk->inodes; inode != NULL; inode = inode->next) {
        size_t size = inode->file.cached.size;
        if (inode->name.text[0] == '\0' || size <= offset ||
            strncmp(inode->name.text, prefix, strlen(prefix)) != 0 ||
            disk_random(&disk->random, ++candidates) != 0)
            continue;
        memcpy(bit->name, inode->name.text, sizeof bit->name);
        bit->offset = offset + disk_random(&disk->random, size - offset);
        bit->bit = (unsigned)disk_random(&disk->random, 8);
    }
    return candidates > 0;
}

bool sim_disk_flip(struct sim_disk *disk, const struct sim_disk_bit *bit)
{
    struct inode *inode = find(disk, bit->name);
    if (inode == NULL || bit->offset >= inode->file.cached.size)
        return false;
    uint8_t mask = (uint8_t)(1U << bit->bit);
    inode->file.cached.bytes[bit->offset] ^= mask;
    if (bit->offset < inode->file.untruncated)
        inode->file.durable.bytes[bit->offset] ^= mask;
    return true;
}

void sim_disk_copy(struct sim_disk *to, const struct sim_disk *from)
{
    sim_disk_wipe(to);
    sim_disk_resume(to);
    for (const struct inode *source = from->inodes; source != NULL; source = source->next) {
        if (source->name.text[0] == '\0')
            continue;
        struct inode *inode = calloc(1, sizeof *inode);
        assert(inode != NULL);
        *inode = (struct inode){to->inodes, .name = source->name, .durable_name = source->name};
        to->inodes = inode;
        if (source->file.cached.size > 0)
            disk_file_write(&inode->file, 0, source->file.cached.bytes, source->file.cached.size);
        disk_file_sync(&inode->file);
    }
}
