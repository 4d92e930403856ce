/*
 * Preloaded into a daemon, counts the RDMA writes that it hands to the provider. The counts are
 * three 64-bit numbers in the file $BATON_WRITE_COUNTS, in the order of `struct counts`.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "consensus/message.h"

#define EXPORTED __attribute__((visibility("default")))

struct counts {
    uint64_t batches; /* posts that held records */
    uint64_t record_writes;
    uint64_t slot_writes; /* known by their size, which no run of the benchmark's records has */
};

static struct counts *counts;
static int (*real_post)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);

__attribute__((constructor)) static void open_counts(void)
{
    const char *path = getenv("BATON_WRITE_COUNTS");
    int file = path != NULL ? open(path, O_RDWR | O_CREAT, 0600) : -1;
    if (file < 0 || ftruncate(file, sizeof *counts) != 0)
        abort();
    counts = mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (counts == MAP_FAILED)
        abort();
    close(file);
}

static int count_and_post(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
    uint64_t before = counts->record_writes;
    for (const struct ibv_send_wr *request = first; request != NULL; request = request->next) {
        if (request->opcode != IBV_WR_RDMA_WRITE)
            continue;
        if (request->num_sge == 1 && request->sg_list->length == sizeof(struct commit_slot))
            counts->slot_writes++;
        else
            counts->record_writes++;
    }
    counts->batches += counts->record_writes > before;
    return real_post(qp, first, bad);
}

/* ibv_post_send() is an inline call through the context's table, so that is where to step in. */
EXPORTED struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    __typeof__(ibv_create_qp) *real;
    void *symbol = dlvsym(RTLD_NEXT, "ibv_create_qp", "IBVERBS_1.1");
    if (symbol == NULL)
        abort();
    memcpy(&real, &symbol, sizeof symbol);
    if (pd->context->ops.post_send != count_and_post) {
        real_post = pd->context->ops.post_send;
        pd->context->ops.post_send = count_and_post;
    }
    return real(pd, qp_init_attr);
}
