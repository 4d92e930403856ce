#include "cli/failover/summary.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/histogram.h"
#include "cli/output.h"
#include "common/base/text.h"

#define BAR_COLUMNS 40
#define EVERY_FAULT FAULT_KINDS

/* The histogram's rows end at 1, 2 and 5 times each power of ten, from a microsecond up. */
#define HISTOGRAM_ROWS 36

static const char *const violation_names[VIOLATION_KINDS] = {
    [VIOLATION_LOST] = "lost",
    [VIOLATION_DUPLICATED] = "duplicated",
    [VIOLATION_REORDERED] = "reordered",
    [VIOLATION_PHANTOM] = "phantom",
};

static const char *const holder_fault_names[HOLDER_FAULT_KINDS] = {
    [HOLDER_KILL] = "kill",
    [HOLDER_FREEZE] = "freeze",
};

struct gaps {
    uint64_t count;
    uint64_t median_ns;
    uint64_t max_ns;
};

struct amount time_text(uint64_t ns)
{
    /* From 999.5 on, three digits would round up to a fourth. */
    uint64_t rounded_ns = ns + ns / 1999;
    struct amount time;
    if (rounded_ns < MILLISECOND)
        (void)snprintf(time.text, sizeof time.text, "%.3g us", (double)ns / MICROSECOND);
    else if (rounded_ns < SECOND)
        (void)snprintf(time.text, sizeof time.text, "%.3g ms", (double)ns / MILLISECOND);
    else
        (void)snprintf(time.text, sizeof time.text, "%.4g s", (double)ns / SECOND);
    return time;
}

static struct gaps gaps_of(const struct results *results, enum fault fault)
{
    static struct histogram histogram;
    memset(&histogram, 0, sizeof histogram);
    for (size_t i = 0; i < results->round_count; i++) {
        if (fault == EVERY_FAULT || fault == results->rounds[i].fault)
            histogram_add(&histogram, results->rounds[i].gap_ns);
    }
    return (struct gaps){histogram.count, histogram_quantile(&histogram, 500), histogram.max};
}

static void print_gaps(const char *name, struct gaps gaps)
{
    if (gaps.count > 0)
        printf("%-9s %7" PRIu64 " %11s %12s\n", name, gaps.count, time_text(gaps.median_ns).text,
               time_text(gaps.max_ns).text);
}

static uint64_t row_limit_ns(size_t row)
{
    static const uint64_t steps[] = {1, 2, 5};
    uint64_t limit_ns = steps[row % 3] * MICROSECOND;
    for (; row >= 3; row -= 3)
        limit_ns *= 10;
    return limit_ns;
}

static void print_histogram(const struct results *results)
{
    uint64_t counts[HISTOGRAM_ROWS] = {0};
    uint64_t most = 1;
    size_t first = HISTOGRAM_ROWS;
    size_t last = 0;
    for (size_t i = 0; i < results->round_count; i++) {
        size_t row = 0;
        while (row < HISTOGRAM_ROWS - 1 && results->rounds[i].gap_ns > row_limit_ns(row))
            row++;
        most = max_u64(most, ++counts[row]);
        first = min_u64(first, row);
        last = max_u64(last, row);
    }
    puts("\ngap up to  rounds");
    for (size_t row = first; row <= last; row++) {
        printf("%9s %7" PRIu64 "%s", time_text(row_limit_ns(row)).text, counts[row],
               counts[row] > 0 ? "  " : "");
        for (uint64_t column = 0; column * most < counts[row] * BAR_COLUMNS; column++)
            putchar('#');
        putchar('\n');
    }
}

static void print_failovers(const struct results *results)
{
    const struct ledger *ledger = results->ledger;
    if (results->round_count > 0) {
        puts("\nfault      rounds  median gap  longest gap");
        for (enum fault fault = 0; fault < FAULT_KINDS; fault++)
            print_gaps(fault_names[fault], gaps_of(results, fault));
        if (results->plan->fault_count > 1)
            print_gaps("all", gaps_of(results, EVERY_FAULT));
        print_histogram(results);
    }
    printf("\nappends:  %" PRIu64 " acknowledged, %" PRIu64 " refused, %" PRIu64
           " with an unknown outcome\nthe log:  ",
           ledger->outcomes[OUTCOME_ACKNOWLEDGED], ledger->outcomes[OUTCOME_REFUSED],
           ledger->outcomes[OUTCOME_UNKNOWN]);
    for (int kind = 0; kind < VIOLATION_KINDS; kind++)
        printf("%" PRIu64 " %s, ", ledger->violations[kind], violation_names[kind]);
    printf("%" PRIu64 " unchecked\n", ledger_unchecked(ledger));
}

static void print_drill(const struct drill *drill)
{
    puts("\nholder     rounds  handover p50         p99     longest");
    for (int fault = 0; fault < HOLDER_FAULT_KINDS; fault++) {
        const struct histogram *times = &drill->handovers[fault];
        if (times->count > 0)
            printf("%-9s %7" PRIu64 " %13s %11s %11s\n", holder_fault_names[fault], times->count,
                   time_text(histogram_quantile(times, 500)).text,
                   time_text(histogram_quantile(times, 990)).text, time_text(times->max).text);
    }
    printf("\nholders:  %" PRIu64 " appends in the order of their tokens, %" PRIu64
           " refused by the fence\n",
           drill->appends, drill->fenced);
}

void summary_print(const struct results *results)
{
    if (results->plan->fault_count > 0)
        print_failovers(results);
    if (results->drill != NULL)
        print_drill(results->drill);
    printf("%s after %" PRIu64 " of %" PRIu64 " rounds\n",
           results->failure == NULL ? "PASSED" : "FAILED", results_rounds_done(results),
           results->plan->rounds);
}

static void set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

static void set_text(json_t *object, const char *key, const char *text)
{
    char mended[PATH_MAX] = "";
    if (text != NULL)
        text_append(mended, sizeof mended, "%s", text);
    text_mend_utf8(mended);
    json_object_set_new(object, key, text != NULL ? json_string(mended) : json_null());
}

static json_t *gaps_json(struct gaps gaps)
{
    if (gaps.count == 0)
        return json_pack("{si sn sn}", "rounds", 0, "gap_p50_us", "gap_max_us");
    return json_pack("{sI sf sf}", "rounds", (json_int_t)gaps.count, "gap_p50_us",
                     (double)gaps.median_ns / MICROSECOND, "gap_max_us",
                     (double)gaps.max_ns / MICROSECOND);
}

static json_t *handovers_json(const struct histogram *times)
{
    if (times->count == 0)
        return json_pack("{si sn sn sn}", "rounds", 0, "handover_p50_us", "handover_p99_us",
                         "handover_max_us");
    return json_pack("{sI sf sf sf}", "rounds", (json_int_t)times->count, "handover_p50_us",
                     (double)histogram_quantile(times, 500) / MICROSECOND, "handover_p99_us",
                     (double)histogram_quantile(times, 990) / MICROSECOND, "handover_max_us",
                     (double)times->max / MICROSECOND);
}

static json_t *drill_json(const struct drill *drill)
{
    json_t *object = json_object();
    set_count(object, "rounds", drill->rounds);
    set_count(object, "appends", drill->appends);
    set_count(object, "fenced", drill->fenced);
    for (int fault = 0; fault < HOLDER_FAULT_KINDS; fault++)
        json_object_set_new(object, holder_fault_names[fault],
                            handovers_json(&drill->handovers[fault]));
    return object;
}

void summary_print_json(const struct results *results)
{
    const struct plan *plan = results->plan;
    const struct ledger *ledger = results->ledger;
    json_t *object = gaps_json(gaps_of(results, EVERY_FAULT));
    set_count(object, "acknowledged", ledger->outcomes[OUTCOME_ACKNOWLEDGED]);
    set_count(object, "refused", ledger->outcomes[OUTCOME_REFUSED]);
    set_count(object, "unknown", ledger->outcomes[OUTCOME_UNKNOWN]);
    for (int kind = 0; kind < VIOLATION_KINDS; kind++)
        set_count(object, violation_names[kind], ledger->violations[kind]);
    set_count(object, "unchecked", ledger_unchecked(ledger));

    json_t *faults = json_object();
    for (size_t i = 0; i < plan->fault_count; i++)
        json_object_set_new(faults, fault_names[plan->faults[i]],
                            gaps_json(gaps_of(results, plan->faults[i])));
    json_object_set_new(object, "faults", faults);
    if (results->drill != NULL)
        json_object_set_new(object, "locks", drill_json(results->drill));
    set_text(object, "fabric", config_fabric_name(plan->config.fabric));
    set_text(object, "failure", results->failure);
    set_text(object, "logs", results->logs);
    print_json(object);
}
