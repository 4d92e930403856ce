/* A failover test as an SVG picture: commits over time, and each fault with its gap. */
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/atomic_file.h"
#include "cli/failover/summary.h"

#define WIDTH 1100
#define HEIGHT 590
#define LEFT 90.0
#define RIGHT 1070.0
#define LEGEND_Y 78.0
#define MAX_TIME_TICKS 12

/* With more rounds than this, a line through the commits for each would hide them. */
#define MAX_LINES 120

/* Each fault has a shape too, for readers who cannot tell the colours apart. */
static const struct style {
    const char *colour;
    const char *shape;
} styles[FAULT_KINDS] = {
    [FAULT_KILL] = {"#d55e00", "m-4.5 -4.5h9v9h-9z"},
    [FAULT_FREEZE] = {"#0072b2", "m0 -6l6 6l-6 6l-6 -6z"},
    [FAULT_TRANSFER] = {"#009e73", "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0 -10 0z"},
    [FAULT_ISOLATE] = {"#cc79a7", "m0 -6l6 11h-12z"},
};

/* Its scale is logarithmic, from ten to the `low` at the bottom to ten to the `high`. */
struct panel {
    double top;
    double bottom;
    int low;
    int high;
};

struct plot {
    FILE *file;
    const struct results *results;
    double span_ns;
    struct panel commits;
    struct panel gaps;
};

static double x_of(const struct plot *plot, double elapsed_ns)
{
    return LEFT + (RIGHT - LEFT) * elapsed_ns / plot->span_ns;
}

static double y_of(const struct panel *panel, double value)
{
    double part = value > 0 ? (log10(value) - panel->low) / (panel->high - panel->low) : 0;
    return panel->bottom - (panel->bottom - panel->top) * part;
}

static double rate_of(const struct timeline *timeline, uint64_t commits)
{
    return (double)commits * SECOND / (double)timeline->bin_ns;
}

static struct panel panel_for(double top, double bottom, double least, double most)
{
    int low = (int)floor(log10(least));
    int high = (int)ceil(log10(most));
    return (struct panel){top, bottom, low, high > low ? high : low + 1};
}

static void lay_out(struct plot *plot)
{
    const struct results *results = plot->results;
    const struct timeline *timeline = results->timeline;
    uint64_t most = 1;
    for (size_t bin = 0; bin < timeline->used; bin++)
        most = max_u64(most, timeline->commits[bin]);
    uint64_t shortest_ns = results->round_count > 0 ? UINT64_MAX : MILLISECOND;
    uint64_t longest_ns = 1;
    for (size_t i = 0; i < results->round_count; i++) {
        shortest_ns = min_u64(shortest_ns, results->rounds[i].gap_ns);
        longest_ns = max_u64(longest_ns, results->rounds[i].gap_ns);
    }
    plot->span_ns = (double)(max_u64(timeline->used, 1) * timeline->bin_ns);
    /* The bottom line stands for no commits, so a single one must be above it. */
    plot->commits = panel_for(120, 340, rate_of(timeline, 1) / 2, rate_of(timeline, most));
    plot->gaps = panel_for(390, 540, (double)shortest_ns, (double)longest_ns);
}

static void draw_text(const struct plot *plot, double x, double y, const char *anchor,
                      const char *text)
{
    fprintf(plot->file, "<text x='%.1f' y='%.1f' text-anchor='%s'>%s</text>\n", x, y, anchor, text);
}

static void draw_marker(const struct plot *plot, enum fault fault, double x, double y)
{
    fprintf(plot->file, "<path d='M%.1f %.1f%s' fill='%s'/>\n", x, y, styles[fault].shape,
            styles[fault].colour);
}

static void draw_heading(const struct plot *plot)
{
    const struct results *results = plot->results;
    const struct plan *plan = results->plan;
    const uint64_t *violations = results->ledger->violations;
    fprintf(plot->file,
            "<text x='%.0f' y='30' font-size='18' font-weight='bold'>%s: %zu failovers of %zu "
            "%s members on %s</text>\n",
            LEFT, results->failure == NULL ? "Passed" : "Failed", results->round_count,
            plan->config.member_count, plan->live ? "live" : "scratch",
            config_fabric_name(plan->config.fabric));
    fprintf(plot->file,
            "<text x='%.0f' y='52'>%" PRIu64 " entries acknowledged: %" PRIu64 " lost, %" PRIu64
            " duplicated, %" PRIu64 " reordered</text>\n",
            LEFT, results->ledger->outcomes[OUTCOME_ACKNOWLEDGED], violations[VIOLATION_LOST],
            violations[VIOLATION_DUPLICATED], violations[VIOLATION_REORDERED]);
    for (size_t i = 0; i < plan->fault_count; i++) {
        double x = LEFT + 6 + 100 * (double)i;
        draw_marker(plot, plan->faults[i], x, LEGEND_Y - 4);
        draw_text(plot, x + 12, LEGEND_Y, "start", fault_names[plan->faults[i]]);
    }
}

static void draw_grid(const struct plot *plot, const struct panel *panel, const char *title)
{
    draw_text(plot, LEFT, panel->top - 12, "start", title);
    for (int power = panel->low; power <= panel->high; power++) {
        double value = pow(10, power);
        double y = y_of(panel, value);
        char label[32];
        if (panel == &plot->gaps)
            (void)snprintf(label, sizeof label, "%s", time_text((uint64_t)llround(value)).text);
        else
            (void)snprintf(label, sizeof label, "%.10g", power == panel->low ? 0 : value);
        fprintf(plot->file, "<path d='M%.0f %.1fH%.0f' stroke='%s'/>\n", LEFT, y, RIGHT,
                power == panel->low ? "#555" : "#ddd");
        draw_text(plot, LEFT - 8, y + 4, "end", label);
    }
}

static void draw_time_axis(const struct plot *plot)
{
    uint64_t step_ns = MILLISECOND;
    for (int i = 0; plot->span_ns > (double)step_ns * MAX_TIME_TICKS; i++)
        step_ns = i % 3 == 1 ? step_ns / 2 * 5 : step_ns * 2;
    for (uint64_t at_ns = 0; (double)at_ns <= plot->span_ns; at_ns += step_ns) {
        double x = x_of(plot, (double)at_ns);
        char label[32];
        (void)snprintf(label, sizeof label, "%.10g s", (double)at_ns / SECOND);
        fprintf(plot->file, "<path d='M%.1f %.0fv5M%.1f %.0fv5' stroke='#555'/>\n", x,
                plot->commits.bottom, x, plot->gaps.bottom);
        draw_text(plot, x, plot->gaps.bottom + 22, "middle", label);
    }
}

static void draw_commits(const struct plot *plot)
{
    const struct timeline *timeline = plot->results->timeline;
    fprintf(plot->file, "<path id='commits' fill='#b4bcc6' d='M%.0f %.0f", LEFT,
            plot->commits.bottom);
    for (size_t bin = 0; bin < timeline->used; bin++)
        fprintf(plot->file, "V%.1fH%.2f",
                y_of(&plot->commits, rate_of(timeline, timeline->commits[bin])),
                x_of(plot, (double)((bin + 1) * timeline->bin_ns)));
    fprintf(plot->file, "V%.0fz'/>\n", plot->commits.bottom);
}

static void draw_round(const struct plot *plot, const struct round *round)
{
    const struct panel *commits = &plot->commits;
    const char *colour = styles[round->fault].colour;
    double x = x_of(plot, (double)(round->injected_ns - plot->results->timeline->start_ns));
    double y = y_of(&plot->gaps, (double)round->gap_ns);
    fprintf(plot->file,
            "<g class='%s'><title>%s of member %d: member %d commits after %s</title>\n",
            fault_names[round->fault], fault_names[round->fault], round->victim, round->successor,
            time_text(round->gap_ns).text);
    if (plot->results->round_count <= MAX_LINES)
        fprintf(plot->file,
                "<rect x='%.1f' y='%.0f' width='%.2f' height='%.0f' fill='%s' opacity='0.2'/>\n"
                "<path d='M%.1f %.0fV%.0fM%.1f %.1fV%.0f' stroke='%s'/>\n",
                x, commits->top, x_of(plot, (double)round->gap_ns) - LEFT,
                commits->bottom - commits->top, colour, x, commits->top, commits->bottom, x, y,
                plot->gaps.bottom, colour);
    draw_marker(plot, round->fault, x, y);
    fputs("</g>\n", plot->file);
}

static void plot_draw(FILE *file, const struct results *results)
{
    struct plot plot = {.file = file, .results = results};
    lay_out(&plot);
    fprintf(file,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='13' fill='#222'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n",
            WIDTH, HEIGHT, WIDTH, HEIGHT);
    draw_heading(&plot);
    char title[128];
    (void)snprintf(title, sizeof title,
                   "Commits a second, in steps of %s. The load surges into each fault",
                   time_text(results->timeline->bin_ns).text);
    draw_commits(&plot);
    draw_grid(&plot, &plot.commits, title);
    draw_grid(&plot, &plot.gaps, "Gap from the fault to the new leader's first commit");
    draw_time_axis(&plot);
    for (size_t i = 0; i < results->round_count; i++)
        draw_round(&plot, &results->rounds[i]);
    fputs("</svg>\n", file);
}

static bool may_create_beside(const char *path)
{
    char copy[PATH_MAX];
    if (realpath(path, copy) == NULL)
        (void)snprintf(copy, sizeof copy, "%s", path);
    return access(dirname(copy), W_OK | X_OK) == 0;
}

int plot_file_check(const char *path, struct error *error)
{
    struct stat found;
    bool writable;
    if (stat(path, &found) != 0) {
        writable = errno == ENOENT && path[0] != '\0' && may_create_beside(path);
    } else {
        errno = EISDIR;
        writable = !S_ISDIR(found.st_mode) && access(path, W_OK) == 0;
    }
    return writable ? 0 : error_system(error, "cannot write %s", path);
}

/* Closes `stream`, which is NULL if it could not be opened. */
static int draw(FILE *stream, const char *path, const struct results *results, struct error *error)
{
    if (stream == NULL)
        return error_system(error, "cannot write %s", path);
    plot_draw(stream, results);
    bool whole = !ferror(stream);
    return fclose(stream) == 0 && whole ? 0 : error_system(error, "cannot write %s", path);
}

static mode_t mode_of_new_files(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return DEFFILEMODE & ~mask;
}

int plot_file_save(const char *path, const struct results *results, struct error *error)
{
    struct stat found;
    bool exists = stat(path, &found) == 0;
    /* What cannot be replaced, such as a pipe, is written in place. */
    if (exists && (!S_ISREG(found.st_mode) || !may_create_beside(path)))
        return draw(fopen(path, "we"), path, results, error);
    struct atomic_file file;
    int result = -1;
    if (atomic_file_open(&file, path, error) == 0 &&
        draw(fdopen(dup(file.fd), "w"), file.path, results, error) == 0) {
        (void)fchmod(file.fd, exists ? found.st_mode & ACCESSPERMS : mode_of_new_files());
        result = atomic_file_commit(&file, error);
    }
    atomic_file_close(&file);
    return result;
}
