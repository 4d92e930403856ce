/* The doctor's findings: printed one by one as text, or at the end as JSON. */
#ifndef BATON_CLI_DOCTOR_REPORT_H
#define BATON_CLI_DOCTOR_REPORT_H

#include <jansson.h>
#include <stdbool.h>

enum finding_level {
    FINDING_OK,
    FINDING_WARNING,
    FINDING_FAILURE,
    FINDING_LEVELS,
};

struct report {
    bool json;
    json_t *findings;
    unsigned counts[FINDING_LEVELS];
};

/* What a finding is about. */
struct topic {
    struct report *report;
    const char *check;
    int member; /* or NO_MEMBER */
};

void report_open(struct report *report, bool json);

/* Prints the rest. */
void report_close(struct report *report);

void report_add(struct topic topic, enum finding_level level, const char *remedy,
                const char *format, ...) __attribute__((format(printf, 4, 5)));

#define finding_ok(topic, ...) report_add(topic, FINDING_OK, NULL, __VA_ARGS__)
#define finding_warning(topic, remedy, ...) report_add(topic, FINDING_WARNING, remedy, __VA_ARGS__)
#define finding_failure(topic, remedy, ...) report_add(topic, FINDING_FAILURE, remedy, __VA_ARGS__)

#endif
