#include "common/config/devices.h"

#include <stdio.h>
#include <string.h>

#include "common/base/text.h"
#include "common/config/words.h"

#define MAX_INLINE_BYTES 4096
#define MIN_DEPTH 8
#define MAX_DEPTH 16384

static const char *const connect_names[] = {
    [CONNECT_AUTO] = "auto", [CONNECT_RDMA_CM] = "rdma_cm", [CONNECT_TCP] = "tcp"};

const char *config_connect_name(enum config_connect connect)
{
    return connect_names[connect];
}

int config_set_connect(struct config_draft *draft, const char *value, struct error *error)
{
    int choice =
        config_choose(value, connect_names, COUNT(connect_names), "auto, rdma_cm or tcp", error);
    if (choice < 0)
        return -1;
    draft->config.verbs.connect = (enum config_connect)choice;
    return 0;
}

int config_set_device(struct config_draft *draft, const char *value, struct error *error)
{
    struct config_verbs *verbs = &draft->config.verbs;
    if (!text_is_made_of(value, TEXT_LETTERS TEXT_DIGITS "._-") ||
        strlen(value) >= sizeof verbs->device)
        return error_set(error,
                         "\"%.80s\" is not a device's name: write auto, or one that "
                         "ibv_devices lists, such as mlx5_0",
                         value);
    if (!config_is_auto(value))
        (void)snprintf(verbs->device, sizeof verbs->device, "%s", value);
    return 0;
}

static int parse_number_or_auto(const char *value, int low, int high, int *number,
                                struct error *error)
{
    if (config_is_auto(value) || text_to_int(value, low, high, number))
        return 0;
    return error_set(error, "\"%.80s\" cannot be used: write auto, or a number from %d to %d",
                     value, low, high);
}

int config_set_device_port(struct config_draft *draft, const char *value, struct error *error)
{
    return parse_number_or_auto(value, 1, UINT8_MAX, &draft->config.verbs.port, error);
}

int config_set_gid_index(struct config_draft *draft, const char *value, struct error *error)
{
    return parse_number_or_auto(value, 0, UINT8_MAX, &draft->config.verbs.gid_index, error);
}

int config_set_mtu(struct config_draft *draft, const char *value, struct error *error)
{
    static const char *const sizes[] = {"auto", "256", "512", "1024", "2048", "4096"};
    int choice =
        config_choose(value, sizes, COUNT(sizes), "auto, 256, 512, 1024, 2048 or 4096", error);
    if (choice > 0)
        draft->config.verbs.mtu = 128 << choice;
    return choice < 0 ? -1 : 0;
}

int config_set_inline_size(struct config_draft *draft, const char *value, struct error *error)
{
    return parse_number_or_auto(value, 0, MAX_INLINE_BYTES, &draft->config.verbs.inline_bytes,
                                error);
}

int config_set_send_depth(struct config_draft *draft, const char *value, struct error *error)
{
    return parse_number_or_auto(value, MIN_DEPTH, MAX_DEPTH, &draft->config.verbs.send_depth,
                                error);
}

int config_set_receive_depth(struct config_draft *draft, const char *value, struct error *error)
{
    return parse_number_or_auto(value, MIN_DEPTH, MAX_DEPTH, &draft->config.verbs.receive_depth,
                                error);
}

int config_set_datagrams(struct config_draft *draft, const char *value, struct error *error)
{
    return config_yes_or_no(value, &draft->config.verbs.datagrams, error);
}

int config_set_provider(struct config_draft *draft, const char *value, struct error *error)
{
    struct config_ofi *ofi = &draft->config.ofi;
    if (!text_is_made_of(value, TEXT_LETTERS TEXT_DIGITS "_") ||
        strlen(value) >= sizeof ofi->provider)
        return error_set(error,
                         "\"%.80s\" is not a provider's name: write one that fi_info -l lists, "
                         "such as tcp",
                         value);
    (void)snprintf(ofi->provider, sizeof ofi->provider, "%s", value);
    return 0;
}

int config_set_domain(struct config_draft *draft, const char *value, struct error *error)
{
    struct config_ofi *ofi = &draft->config.ofi;
    if (!text_is_made_of(value, TEXT_LETTERS TEXT_DIGITS "._:-") ||
        strlen(value) >= sizeof ofi->domain)
        return error_set(error,
                         "\"%.80s\" is not a domain's name: write auto, or one that fi_info "
                         "lists, such as eth0",
                         value);
    if (!config_is_auto(value))
        (void)snprintf(ofi->domain, sizeof ofi->domain, "%s", value);
    return 0;
}
