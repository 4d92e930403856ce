#include "member/disk/readahead.h"

void readahead_start(struct readahead *ahead, struct read_order order)
{
    ahead->limit = 0;
    ahead->readers[1].job.read = (struct read_order){0};
    reader_start(&ahead->readers[0], order, true);
}

struct cursor readahead_records(const struct readahead *ahead, uint64_t position)
{
    for (size_t i = 0; i < 2; i++) {
        struct cursor records = reader_records(&ahead->readers[i]);
        if (records.at.position <= position && position < records.end)
            return records;
    }
    return (struct cursor){0};
}

void readahead_tend(struct readahead *ahead)
{
    uint64_t ends[] = {reader_records(&ahead->readers[0]).end,
                       reader_records(&ahead->readers[1]).end};
    size_t last = ends[1] > ends[0];
    const struct read_order *before = &ahead->readers[last].job.read;
    if (!readahead_is_busy(ahead) && ends[last] != 0 && ends[last] >= ahead->taken &&
        ends[!last] <= ahead->taken && ends[last] + before->capacity <= ahead->limit)
        reader_start(&ahead->readers[!last],
                     (struct read_order){.from = before->end, .limit = ahead->limit}, true);
}
