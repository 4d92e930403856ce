/* batond: one member of a Baton cluster. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/program.h"
#include "common/config/address.h"
#include "daemon/check.h"
#include "daemon/faults.h"
#include "daemon/options.h"
#include "daemon/protocol/affinity.h"
#include "daemon/server.h"
#include "daemon/signals.h"
#include "fabric/open.h"

#define ADDRESS_RETRY_NS (200 * MILLISECOND)

static int complain(int status, const struct error *error)
{
    (void)fprintf(stderr, "batond: %s\n", error->text);
    return status;
}

static int finish_output(void)
{
    struct error error;
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_SUCCESS;
    error_system(&error, "cannot write to standard output");
    return complain(EXIT_FAILURE, &error);
}

static int load(struct config *config, const struct options *options, struct error *error)
{
    if (config_load(config, options->path, error) != 0)
        return -1;
    if (options->index != NO_MEMBER && config_member(config, options->index) == NULL)
        return error_set(error, "%s has no member %d; batond --check lists its members",
                         config->path, options->index);
    return 0;
}

/* A file is often checked on a host that it does not list, so that earns only a note. */
static int check(const struct config *config, const struct options *options)
{
    struct error error;
    struct sockaddr_storage address;
    int self = address_find_self(config, options->index, &address, &error);
    if (self < 0 || affinity_reserve(config, &error) != 0)
        (void)fprintf(stderr, "batond: note: %s\n", error.text);
    if (check_print(config, self, options->json, &error) != 0)
        return complain(EXIT_FAILURE, &error);
    return finish_output();
}

/* Whether the wait ran out. That is no fault of the file's, and worth another start. */
static bool wait_in_vain(const struct config *config, const struct options *options)
{
    if (options->wait_ns == 0 || !address_is_awaited(config, options->index))
        return false;
    (void)fprintf(stderr, "batond: waiting for this host to get its address in %s\n", config->path);
    uint64_t deadline_ns = clock_now_ns() + options->wait_ns;
    while (clock_now_ns() < deadline_ns) {
        struct timespec pause = clock_timespec(ADDRESS_RETRY_NS);
        nanosleep(&pause, NULL);
        if (!address_is_awaited(config, options->index))
            return false;
    }
    return true;
}

static int find_place(struct place *place, int wanted_index, struct error *error)
{
    const struct config *config = &place->config;
    place->self = address_find_self(config, wanted_index, &place->address, error);
    if (place->self < 0 ||
        config_node_path(place->data_folder, config->data_dir, place->self, NULL, error) != 0)
        return -1;
    return config_node_path(place->runtime_folder, config->runtime_dir, place->self, NULL, error);
}

/* Were standard error closed, the next file opened would take its number and get the log. */
static void fill_standard_descriptors(void)
{
    int fd;
    do {
        fd = open("/dev/null", O_RDWR);
    } while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

/* --doctor and --restore are `baton doctor` and `baton restore`. Returns only on failure. */
static int become_baton(const struct options *options)
{
    char program[PATH_MAX];
    char index[32];
    const char *words[12] = {"batond"}; /* the name that its messages begin with */
    size_t count = 1;
    words[count++] = options->doctor ? "doctor" : "restore";
    if (options->path != NULL) {
        words[count++] = "-c";
        words[count++] = options->path;
    }
    if (options->index != NO_MEMBER) {
        (void)snprintf(index, sizeof index, "--node=%d", options->index);
        words[count++] = index;
    }
    if (options->json)
        words[count++] = "--json";
    if (options->check)
        words[count++] = "--check";
    words[count++] = "--";
    words[count] = options->restore;

    fill_standard_descriptors();
    program_find_beside(program, "baton");
    execvp(program, (char *const *)words);
    struct error error;
    error_system(&error, "cannot run %s, which must be beside batond or on the PATH", program);
    return complain(EXIT_FAILURE, &error);
}

static int run(const struct place *place)
{
    fill_standard_descriptors();
    program_set_member_limits();
    signals_catch();
    struct error error;
    if (place->config.fabric == FABRIC_OFI && ofi_fabric_load(&error) != 0)
        return complain(EXIT_FAILURE, &error);
    if (log_open(place->self, &error) != 0)
        return complain(EXIT_FAILURE, &error);

    char address[ADDRESS_TEXT_BYTES];
    address_format((const struct sockaddr *)&place->address, address, sizeof address);
    log_line("batond " PACKAGE_VERSION " (pid %d) starts as member %d at %s, from %s; its "
             "log is in %s",
             getpid(), place->self, address, place->config.path, place->data_folder);
    int status = server_run(place);
    log_close();
    return status;
}

int main(int argc, char **argv)
{
    faults_stay_down();
    static struct place place;
    struct options options;
    struct error error;
    if (options_parse(&options, argc, argv, &error) != 0) {
        error_set(&error, "%s (see batond --help)", error.text);
        return complain(EXIT_USAGE, &error);
    }
    if (options.help || options.version) {
        (void)fputs(options.help ? options_help : "batond " PACKAGE_VERSION "\n", stdout);
        return finish_output();
    }
    if (options.doctor || options.restore != NULL)
        return become_baton(&options);
    if (load(&place.config, &options, &error) != 0)
        return complain(EXIT_USAGE, &error);
    if (options.check)
        return check(&place.config, &options);
    bool late = wait_in_vain(&place.config, &options);
    if (find_place(&place, options.index, &error) != 0)
        return complain(late ? EXIT_FAILURE : EXIT_USAGE, &error);
    if (secret_load(&place.secret, place.config.secret_file, &error) != 0 ||
        affinity_reserve(&place.config, &error) != 0)
        return complain(EXIT_USAGE, &error);
    return run(&place);
}
