#include "common/config/label.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LABEL_NAME "label" /* two lines: the address, and the hosts file's path */

static int open_label(const char *parent, int member, int flags)
{
    char path[PATH_MAX];
    struct error ignored;
    if (config_node_path(path, parent, member, LABEL_NAME, &ignored) != 0)
        return -1;
    return open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

static bool take_line(char **text, char *line, size_t capacity)
{
    const char *start = strsep(text, "\n");
    return *text != NULL && snprintf(line, capacity, "%s", start) < (int)capacity;
}

bool label_read(struct label *label, const char *parent, int member)
{
    int fd = open_label(parent, member, O_RDONLY);
    if (fd < 0)
        return false;
    char text[sizeof *label + 1] = "";
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    char *rest = text;
    return length > 0 && take_line(&rest, label->address, sizeof label->address) &&
           take_line(&rest, label->hosts_file, sizeof label->hosts_file);
}

void label_write(const struct config *config, const char *parent, int member)
{
    int fd = open_label(parent, member, O_WRONLY | O_CREAT | O_TRUNC);
    if (fd < 0)
        return;
    char address[MEMBER_TEXT_BYTES];
    (void)dprintf(fd, "%s\n%s\n", config_member_text(config_member(config, member), address),
                  config->path);
    close(fd);
}

void label_remove(const char *parent, int member)
{
    char path[PATH_MAX];
    struct error ignored;
    if (config_node_path(path, parent, member, LABEL_NAME, &ignored) == 0)
        (void)unlink(path);
}

int label_check(const struct label *label, const struct config *config, const char *parent,
                int member, struct error *error)
{
    char address[MEMBER_TEXT_BYTES];
    config_member_text(config_member(config, member), address);
    if (strcmp(label->address, address) == 0 || strcmp(label->hosts_file, config->path) == 0)
        return 0;
    return error_set(error,
                     "%s/node-%d belongs to another cluster: to the member at %s%s%s, and not to "
                     "the one at %s in %s. For folders of its own, give this cluster another name "
                     "under [cluster], or another data_dir and runtime_dir. If the other is "
                     "stopped and no longer wanted, move that folder away",
                     parent, member, label->address, label->hosts_file[0] != '\0' ? " in " : "",
                     label->hosts_file, address, config->path);
}

int label_check_folder(const struct config *config, const char *parent, int member,
                       struct error *error)
{
    struct label label;
    return label_read(&label, parent, member) ? label_check(&label, config, parent, member, error)
                                              : 0;
}
