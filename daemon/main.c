/* batond: one member of a Baton cluster. */
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/program.h"
#include "common/base/text.h"
#include "common/config/label.h"
#include "common/config/listen.h"
#include "daemon/check.h"
#include "daemon/faults.h"
#include "daemon/files/keyring_file.h"
#include "daemon/protocol/affinity.h"
#include "daemon/server.h"
#include "daemon/signals.h"
#include "fabric/open.h"
#include "ports/tls_accept.h"

#define ADDRESS_RETRY_NS (200 * MILLISECOND)

static const char help[] =
    "Usage: batond [-c FILE] [--index N] [--wait TIME] [--check [--json] | --doctor [--json]]\n"
    "       batond [-c FILE] [--index N] --restore FILE [--check] [--json]\n"
    "\n"
    "Runs one member of a Baton cluster in the foreground, and logs to standard error.\n"
    "\n"
    "  -c, --config FILE  the hosts file; by default $BATON_HOSTS, else ./hosts.conf,\n"
    "                     else /etc/baton/hosts.conf\n"
    "      --index N      which member this is, if several addresses are this host's,\n"
    "                     or the file sets listen\n"
    "      --wait TIME    wait that long for this host to get its address, then exit with 1\n"
    "      --check        print what the file says and exit, contacting no member\n"
    "      --doctor       check this host and its links and exit, as `baton doctor` does\n"
    "      --restore FILE\n"
    "                     fill empty data folders and exit, as `baton restore` does\n"
    "      --json         with --check, --doctor or --restore: print JSON\n"
    "  -h, --help         print this help\n"
    "      --version      print the version\n"
    "\n"
    "SIGTERM or SIGINT hands over leadership and stops cleanly; a second one exits at once.\n"
    "SIGHUP reads secret_file and the TLS files again.\n"
    "Exit status: 0 stopped cleanly, 1 failed, 2 bad usage or configuration.\n";

static struct {
    const char *path;    /* or NULL */
    int index;           /* or NO_MEMBER */
    uint64_t wait_ns;    /* for this host to get its address */
    const char *restore; /* a backup, or NULL */
    bool help;
    int check; /* this and the rest are set by getopt_long() */
    int doctor;
    int json;
    int version;
} options = {.index = NO_MEMBER};

enum {
    OPTION_FLAG = 256, /* beyond any letter */
    OPTION_INDEX,
    OPTION_WAIT,
    OPTION_RESTORE,
};

static const struct option long_options[] = {
    {"config", required_argument, NULL, 'c'},
    {"index", required_argument, NULL, OPTION_INDEX},
    {"wait", required_argument, NULL, OPTION_WAIT},
    {"check", no_argument, &options.check, OPTION_FLAG},
    {"doctor", no_argument, &options.doctor, OPTION_FLAG},
    {"restore", required_argument, NULL, OPTION_RESTORE},
    {"json", no_argument, &options.json, OPTION_FLAG},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, &options.version, OPTION_FLAG},
    {0},
};

static int take_option(int code, char **argv, struct error *error)
{
    switch (code) {
    case 0:
        return 0;
    case 'c':
        options.path = optarg;
        return 0;
    case OPTION_INDEX:
        if (!text_to_int(optarg, 0, MAX_MEMBERS - 1, &options.index))
            return error_set(error, "--index takes a number from 0 to %d, not '%s'",
                             MAX_MEMBERS - 1, optarg);
        return 0;
    case OPTION_WAIT:
        if (parse_duration(optarg, &options.wait_ns, error) != 0)
            return error_set(error, "--wait: %s", error->text);
        return 0;
    case OPTION_RESTORE:
        options.restore = optarg;
        return 0;
    case 'h':
        options.help = true;
        return 0;
    case ':':
        return error_set(error, "%s needs a value", argv[optind - 1]);
    default:
        if (optopt > 0 && optopt < OPTION_FLAG)
            return error_set(error, "unknown option -%c", optopt);
        return error_set(error, "unknown option %s", argv[optind - 1]);
    }
}

/* getopt takes abbreviations, and a script that used one would break on a new option. */
static bool is_known_in_full(const char *word)
{
    size_t length = strcspn(word, "=");
    for (const struct option *option = long_options; option->name != NULL; option++) {
        if (strlen(option->name) == length && strncmp(option->name, word, length) == 0)
            return true;
    }
    return false;
}

static int parse_options(int argc, char **argv, struct error *error)
{
    while (optind < argc) {
        const char *word = argv[optind];
        if (strncmp(word, "--", 2) == 0 && word[2] != '\0' && !is_known_in_full(word + 2))
            return error_set(error, "unknown option %s", word);
        int code = getopt_long(argc, argv, "+:c:h", long_options, NULL);
        if (code == -1)
            break;
        if (take_option(code, argv, error) != 0)
            return -1;
    }
    if (optind < argc)
        return error_set(error, "unexpected argument '%s'; a hosts file goes after -c",
                         argv[optind]);
    if (options.check && options.doctor)
        return error_set(error, "choose one of --check and --doctor");
    if (options.restore != NULL && options.doctor)
        return error_set(error, "choose one of --restore and --doctor");
    if (options.json && !options.check && !options.doctor && options.restore == NULL)
        return error_set(error, "--json goes with --check, --doctor or --restore");
    return 0;
}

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

static int load(struct config *config, struct error *error)
{
    if (config_load(config, options.path, error) != 0)
        return -1;
    if (options.index != NO_MEMBER && config_member(config, options.index) == NULL)
        return error_set(error, "%s has no member %d; batond --check lists its members",
                         config->path, options.index);
    return 0;
}

/* A file is often checked on a host that it does not list, so that earns only a note. */
static int check(const struct config *config)
{
    struct error error;
    if (address_check_distinct(config, &error) != 0)
        return complain(EXIT_USAGE, &error);
    struct sockaddr_storage address;
    int self = address_find_self(config, options.index, &address, &error);
    if (self < 0 || affinity_reserve(config, &error) != 0)
        (void)fprintf(stderr, "batond: note: %s\n", error.text);
    if (check_print(config, self, options.json, &error) != 0)
        return complain(EXIT_FAILURE, &error);
    return finish_output();
}

/* Whether the wait ran out. That is no fault of the file's, and worth another start. */
static bool wait_in_vain(const struct config *config)
{
    if (options.wait_ns == 0 || !address_is_awaited(config, options.index))
        return false;
    (void)fprintf(stderr, "batond: waiting for this host to get its address in %s\n", config->path);
    uint64_t deadline_ns = clock_now_ns() + options.wait_ns;
    while (clock_now_ns() < deadline_ns) {
        struct timespec pause = clock_timespec(ADDRESS_RETRY_NS);
        nanosleep(&pause, NULL);
        if (!address_is_awaited(config, options.index))
            return false;
    }
    return true;
}

/* Later, the log has the list, and a name service that errs about others must not keep it down. */
static int check_if_new(const struct place *place, struct error *error)
{
    struct label label;
    if (label_read(&label, place->config.data_dir, place->self))
        return 0;
    return address_check_distinct(&place->config, error);
}

static int find_place(struct place *place, struct error *error)
{
    const struct config *config = &place->config;
    place->self = address_find_self(config, options.index, &place->address, error);
    if (place->self < 0 || check_if_new(place, error) != 0 ||
        listen_find_listed(config, place->self, &place->address, &place->listed, error) != 0 ||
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
static int become_baton(void)
{
    char program[PATH_MAX];
    char index[32];
    const char *words[12] = {"batond"}; /* the name that its messages begin with */
    size_t count = 1;
    words[count++] = options.doctor ? "doctor" : "restore";
    if (options.path != NULL) {
        words[count++] = "-c";
        words[count++] = options.path;
    }
    if (options.index != NO_MEMBER) {
        (void)snprintf(index, sizeof index, "--node=%d", options.index);
        words[count++] = index;
    }
    if (options.json)
        words[count++] = "--json";
    if (options.check)
        words[count++] = "--check";
    words[count++] = "--";
    words[count] = options.restore;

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
    /* Or else rdma-core frees nothing of a device that was reset. Before there are threads. */
    (void)setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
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
    faults_stay_down(argv);
    static struct place place;
    struct error error;
    if (parse_options(argc, argv, &error) != 0) {
        error_set(&error, "%s (see batond --help)", error.text);
        return complain(EXIT_USAGE, &error);
    }
    if (options.help || options.version) {
        (void)fputs(options.help ? help : "batond " PACKAGE_VERSION "\n", stdout);
        return finish_output();
    }
    if (options.doctor || options.restore != NULL)
        return become_baton();
    if (load(&place.config, &error) != 0)
        return complain(EXIT_USAGE, &error);
    if (options.check)
        return check(&place.config);
    bool late = wait_in_vain(&place.config);
    if (find_place(&place, &error) != 0)
        return complain(late ? EXIT_FAILURE : EXIT_USAGE, &error);
    if (keyring_file_check_setting(&place.config, &error) != 0 ||
        tls_accept_load(&place.config, &error) != 0 || affinity_reserve(&place.config, &error) != 0)
        return complain(EXIT_USAGE, &error);
    return run(&place);
}
