/*
 * Preloaded, plays a port that flow control has paused: while the file $STALL_FILE exists, no
 * datagram leaves and none completes. Each adds a byte to that file.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int (*real_post_send)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *work, struct ibv_send_wr **refused)
{
    const char *path = secure_getenv("STALL_FILE");
    int fd = path != NULL ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (fd < 0)
        return real_post_send(qp, work, refused);
    (void)!write(fd, ".", 1);
    close(fd);
    return 0;
}

/* A datagram queue pair has a context to itself, so no other is touched. */
__attribute__((visibility("default"))) struct ibv_qp *
ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    __typeof__(ibv_create_qp) *real;
    void *symbol = dlvsym(RTLD_NEXT, "ibv_create_qp", "IBVERBS_1.1");
    if (symbol == NULL)
        abort();
    memcpy(&real, &symbol, sizeof symbol);
    if (qp_init_attr->qp_type == IBV_QPT_UD && pd->context->ops.post_send != post_send) {
        real_post_send = pd->context->ops.post_send;
        pd->context->ops.post_send = post_send;
    }
    return real(pd, qp_init_attr);
}
