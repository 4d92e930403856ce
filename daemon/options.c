#include "daemon/options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/bounds.h"
#include "common/config/config.h"

const char options_help[] =
    "Usage: batond [-c FILE] [--index N] [--wait TIME] [--check [--json] | --doctor [--json]]\n"
    "       batond [-c FILE] [--index N] --restore FILE [--check] [--json]\n"
    "\n"
    "Runs one member of a Baton cluster in the foreground, and logs to standard error.\n"
    "\n"
    "  -c, --config FILE  the hosts file; by default $BATON_HOSTS, else ./hosts.conf,\n"
    "                     else /etc/baton/hosts.conf\n"
    "      --index N      which member this is, if several addresses are this host's\n"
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
    "Exit status: 0 stopped cleanly, 1 failed, 2 bad usage or configuration.\n";

enum {
    OPTION_INDEX = 256,
    OPTION_WAIT,
    OPTION_CHECK,
    OPTION_DOCTOR,
    OPTION_RESTORE,
    OPTION_JSON,
    OPTION_VERSION,
};

static const struct option long_options[] = {
    {"config", required_argument, NULL, 'c'},
    {"index", required_argument, NULL, OPTION_INDEX},
    {"wait", required_argument, NULL, OPTION_WAIT},
    {"check", no_argument, NULL, OPTION_CHECK},
    {"doctor", no_argument, NULL, OPTION_DOCTOR},
    {"restore", required_argument, NULL, OPTION_RESTORE},
    {"json", no_argument, NULL, OPTION_JSON},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, OPTION_VERSION},
    {0},
};

static int parse_index(const char *text, int *index, struct error *error)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end != '\0' || value >= MAX_MEMBERS)
        return error_set(error, "--index takes a number from 0 to %d, not '%s'", MAX_MEMBERS - 1,
                         text);
    *index = (int)value;
    return 0;
}

static int take_option(struct options *options, int code, char **argv, struct error *error)
{
    switch (code) {
    case 'c':
        options->path = optarg;
        return 0;
    case OPTION_INDEX:
        return parse_index(optarg, &options->index, error);
    case OPTION_WAIT:
        if (parse_duration(optarg, &options->wait_ns, error) != 0)
            return error_set(error, "--wait: %s", error->text);
        return 0;
    case OPTION_CHECK:
        options->check = true;
        return 0;
    case OPTION_DOCTOR:
        options->doctor = true;
        return 0;
    case OPTION_RESTORE:
        options->restore = optarg;
        return 0;
    case OPTION_JSON:
        options->json = true;
        return 0;
    case 'h':
        options->help = true;
        return 0;
    case OPTION_VERSION:
        options->version = true;
        return 0;
    case ':':
        return error_set(error, "%s needs a value", argv[optind - 1]);
    default:
        if (optopt > 0 && optopt < OPTION_INDEX)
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

int options_parse(struct options *options, int argc, char **argv, struct error *error)
{
    *options = (struct options){.index = NO_MEMBER};
    while (optind < argc) {
        const char *word = argv[optind];
        if (strncmp(word, "--", 2) == 0 && word[2] != '\0' && !is_known_in_full(word + 2))
            return error_set(error, "unknown option %s", word);
        int code = getopt_long(argc, argv, "+:c:h", long_options, NULL);
        if (code == -1)
            break;
        if (take_option(options, code, argv, error) != 0)
            return -1;
    }
    if (optind < argc)
        return error_set(error, "unexpected argument '%s'; a hosts file goes after -c",
                         argv[optind]);
    if (options->check && options->doctor)
        return error_set(error, "choose one of --check and --doctor");
    if (options->restore != NULL && options->doctor)
        return error_set(error, "choose one of --restore and --doctor");
    if (options->json && !options->check && !options->doctor && options->restore == NULL)
        return error_set(error, "--json goes with --check, --doctor or --restore");
    return 0;
}
