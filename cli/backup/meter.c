#include "cli/backup/meter.h"

#include <stdio.h>
#include <unistd.h>

#include "common/base/clock.h"

#define REDRAW_NS (100 * MILLISECOND)
#define LINE_NS (5 * SECOND)

struct meter meter_start(const char *doing, uint64_t total_bytes)
{
    bool on_terminal = isatty(STDERR_FILENO) == 1;
    return (struct meter){.doing = doing,
                          .total_bytes = total_bytes,
                          .due_ns = on_terminal ? 0 : clock_now_ns() + LINE_NS,
                          .on_terminal = on_terminal};
}

void meter_show(struct meter *meter, uint64_t done_bytes)
{
    uint64_t now_ns = clock_now_ns();
    bool done = done_bytes >= meter->total_bytes;
    if (now_ns < meter->due_ns && !(done && meter->on_terminal))
        return;
    meter->due_ns = now_ns + (meter->on_terminal ? REDRAW_NS : LINE_NS);
    meter->line_is_open = meter->on_terminal;
    int percent = done ? 100 : (int)(100 * (double)done_bytes / (double)meter->total_bytes);
    (void)fprintf(stderr, "%s%s: %.1f of %.1f MiB (%d%%)%s", meter->on_terminal ? "\r" : "",
                  meter->doing, (double)done_bytes / (double)MIB,
                  (double)meter->total_bytes / (double)MIB, percent,
                  meter->on_terminal ? "" : "\n");
}

void meter_end(struct meter *meter)
{
    if (meter->line_is_open)
        (void)fputc('\n', stderr);
    meter->line_is_open = false;
}
