/* The doctor's findings, as text or as JSON. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "cli/members.h"
#include "cli/output.h"
#include "common/base/text.h"

#define TEXT_BYTES 2048
#define TEXT_COLUMN 22
#define NARROWEST_TERMINAL 60

static const char *const level_names[] = {"ok", "warning", "failure"};

static json_t *findings; /* NULL for text */
static unsigned counts[FINDING_LEVELS];

void report_open(bool json)
{
    findings = json ? json_array() : NULL;
    if (json && findings == NULL)
        print_json(NULL);
}

/* Only a terminal gets its lines folded: anything else may be searched. */
static size_t text_width(void)
{
    struct winsize size;
    bool known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col >= NARROWEST_TERMINAL;
    return known ? (size_t)size.ws_col - TEXT_COLUMN : SIZE_MAX;
}

static void print_row(const char *level, const char *label, const char *text)
{
    size_t width = text_width();
    printf("%-8s %-12s ", level, label);
    while (strlen(text) > width) {
        const char *space = memrchr(text, ' ', width + 1);
        if (space == NULL)
            space = strchr(text, ' ');
        if (space == NULL)
            break;
        printf("%.*s\n%*s", (int)(space - text), text, TEXT_COLUMN, "");
        text = space + 1;
    }
    puts(text);
    (void)fflush(stdout); /* the next check may hang on a disk or a resolver */
}

void report_add(struct topic topic, enum finding_level level, const char *remedy,
                const char *format, ...)
{
    char text[TEXT_BYTES] = "";
    if (findings == NULL && topic.member != NO_MEMBER)
        text_append(text, sizeof text, "member %d: ", topic.member);
    va_list arguments;
    va_start(arguments, format);
    text_append_list(text, sizeof text, format, arguments);
    va_end(arguments);
    text_mend_utf8(text);
    counts[level]++;
    if (findings != NULL) {
        json_t *finding = json_pack("{ss so ss ss ss?}", "check", topic.check, "member",
                                    member_or_null(topic.member), "status", level_names[level],
                                    "text", text, "remedy", remedy);
        if (json_array_append_new(findings, finding) != 0)
            print_json(NULL);
        return;
    }
    print_row(level == FINDING_FAILURE ? "FAILURE" : level_names[level], topic.check, text);
    if (remedy != NULL)
        print_row("", "  remedy:", remedy);
}

bool report_close(void)
{
    unsigned failures = counts[FINDING_FAILURE];
    unsigned warnings = counts[FINDING_WARNING];
    if (findings != NULL)
        print_json(json_pack("{si si so}", "failures", (int)failures, "warnings", (int)warnings,
                             "findings", findings));
    else
        printf("\n%u ok, %u warning%s, %u failure%s\n", counts[FINDING_OK], warnings,
               warnings == 1 ? "" : "s", failures, failures == 1 ? "" : "s");
    return failures == 0;
}
