/* The doctor's findings: printed one by one as text, or at the end as JSON. */
#ifndef BATON_DAEMON_DOCTOR_REPORT_H
#define BATON_DAEMON_DOCTOR_REPORT_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum finding_level {
    FINDING_OK,
    FINDING_WARNING,
    FINDING_FAILURE,
    FINDING_LEVELS,
};

struct report {
    bool json;
    json_t *findings;
    bool incomplete; /* memory ran out */
    unsigned counts[FINDING_LEVELS];
};

/* What a finding is about. */
struct topic {
    struct report *report;
    const char *check;
    int member; /* or NO_MEMBER */
};

void report_open(struct report *report, bool json);

/* Prints the rest. False if that could not be done. */
bool report_close(struct report *report);

void report_ok(struct topic topic, const char *format, ...) __attribute__((format(printf, 2, 3)));
void report_warning(struct topic topic, const char *remedy, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void report_failure(struct topic topic, const char *remedy, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Rounded for reading: "16.0 MiB", "1.2 ms". */
struct amount {
    char text[32];
};

struct amount amount_of_bytes(uint64_t bytes);
struct amount amount_of_time(uint64_t ns);

#endif
