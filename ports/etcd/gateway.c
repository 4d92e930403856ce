#include "ports/etcd/gateway.h"

void gateway_adopt(const struct newcomer *newcomer)
{
    net_close(newcomer->connection);
}

void gateway_close(void)
{
}
