#include "daemon/files/keyring_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/config/group.h"
#include "storage/folder.h"

#define RETRY_MS 1000

static int load_for_member(struct keyring *keyring, const char *what, const char *path,
                           struct error *error)
{
    if (keyring_load(keyring, what, path, error) != 0)
        return -1;
    if ((keyring->keys[0].flags & KEY_FOR_CLIENTS) == 0)
        return 0;
    return error_set(error,
                     "%s %s holds a key for clients: a member needs the file named " KEYRING_NAME
                     " in another member's data folder",
                     what, path);
}

/* Gives an empty keyring if it is not set. */
static int load_setting(struct keyring *given, const struct config *config, struct error *error)
{
    *given = (struct keyring){0};
    return config->secret_file[0] == '\0'
               ? 0
               : load_for_member(given, "the secret_file", config->secret_file, error);
}

int keyring_file_check_setting(const struct config *config, struct error *error)
{
    struct keyring given;
    int result = load_setting(&given, config, error);
    keyring_forget(&given);
    return result;
}

int keyring_file_reload(struct keyring_file *file, struct error *error)
{
    struct keyring given;
    if (load_setting(&given, &file->place->config, error) != 0)
        return -1;
    if (!keyring_take_file(&file->keyring, given.count > 0 ? &given.keys[0] : NULL))
        log_line("warning: the secret_file %s has a secret that was retired, which this member "
                 "ignores: copy %s/" KEYRING_NAME " over it, or a restore would bring that back",
                 file->place->config.secret_file, file->place->data_folder);
    keyring_forget(&given);
    return 0;
}

int keyring_file_open(struct keyring_file *file, const struct place *place, gid_t group,
                      struct error *error)
{
    *file = (struct keyring_file){.place = place, .group = group};
    char path[PATH_MAX];
    if (config_format_path(path, error, "%s/" KEYRING_NAME, place->data_folder) != 0)
        return -1;
    if (load_for_member(&file->saved, "the cluster's secret in", path, error) != 0) {
        if (errno != ENOENT)
            return -1;
        file->saved = keyring_without_secret();
    }
    file->keyring = file->published = file->saved;
    file->published.file_id++; /* so that it differs */
    return keyring_file_reload(file, error);
}

static bool fill(int fd, const struct keyring *keyring, gid_t group)
{
    char text[KEYRING_TEXT_BYTES];
    size_t length = keyring_format(keyring, text);
    errno = ENOSPC; /* the cause of a short write */
    bool is_written = write(fd, text, length) == (ssize_t)length;
    explicit_bzero(text, sizeof text);
    return is_written && (group == NO_GROUP || (fchown(fd, (uid_t)-1, group) == 0 &&
                                                fchmod(fd, S_IRUSR | S_IWUSR | S_IRGRP) == 0));
}

static int replace(const char *folder, const char *name, const struct keyring *keyring, gid_t group,
                   bool is_durable, struct error *error)
{
    char path[PATH_MAX];
    char draft[PATH_MAX];
    if (config_format_path(path, error, "%s/%s", folder, name) != 0 ||
        config_format_path(draft, error, "%s.new", path) != 0)
        return -1;
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    int result = 0;
    if (fd < 0 || !fill(fd, keyring, group) || (is_durable && fsync(fd) != 0) ||
        rename(draft, path) != 0) {
        result = error_system(error, "cannot write %s", path);
        (void)unlink(draft);
    }
    if (fd >= 0)
        close(fd);
    return result == 0 && is_durable ? folder_sync(folder, error) : result;
}

static void publish(struct keyring_file *file)
{
    struct keyring keys = keyring_for_clients(&file->keyring);
    const char *folder = file->place->runtime_folder;
    struct error error;
    file->published = file->keyring;
    if (keys.count > 0 &&
        replace(folder, CLIENT_KEYRING_NAME, &keys, file->group, false, &error) != 0)
        log_line("warning: %s, so the group's users cannot turn to another member", error.text);
    keyring_forget(&keys);
}

static void save(uv_work_t *work)
{
    struct keyring_file *file = work->data;
    if (replace(file->place->data_folder, KEYRING_NAME, &file->saving, NO_GROUP, true,
                &file->failure) == 0)
        file->failure.text[0] = '\0';
}

static void on_retry(uv_timer_t *retry)
{
    struct keyring_file *file = retry->data;
    file->is_busy = false;
    keyring_file_update(file);
}

static void after_save(uv_work_t *work, int status)
{
    (void)status;
    struct keyring_file *file = work->data;
    file->is_busy = !file->is_stopped && file->failure.text[0] != '\0';
    if (file->is_busy) {
        log_line("warning: the secret is not saved yet: %s", file->failure.text);
        uv_timer_start(&file->retry, on_retry, RETRY_MS, 0);
    } else if (!file->is_stopped) {
        file->saved = file->saving;
        keyring_file_update(file);
        file->on_saved(file->context);
    }
}

void keyring_file_update(struct keyring_file *file)
{
    if (memcmp(&file->keyring, &file->published, sizeof file->keyring) != 0)
        publish(file);
    if (file->is_busy || memcmp(&file->keyring, &file->saved, sizeof file->keyring) == 0)
        return;
    file->is_busy = true;
    file->saving = file->keyring;
    uv_queue_work(file->loop, &file->work, save, after_save);
}

void keyring_file_start(struct keyring_file *file, uv_loop_t *loop, void (*on_saved)(void *context),
                        void *context)
{
    file->loop = loop;
    file->on_saved = on_saved;
    file->context = context;
    uv_timer_init(loop, &file->retry);
    file->retry.data = file->work.data = file;
    keyring_file_update(file);
}

void keyring_file_stop(struct keyring_file *file)
{
    file->is_stopped = true;
    file->is_busy &= !uv_is_active((uv_handle_t *)&file->retry);
    uv_close((uv_handle_t *)&file->retry, NULL);
}
