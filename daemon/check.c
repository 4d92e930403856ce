#include "daemon/check.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#include "common/config/members.h"

struct unit {
    uint64_t size;
    const char *name;
};

static const struct unit time_units[] = {
    {SECOND, "s"}, {MILLISECOND, "ms"}, {MICROSECOND, "us"}, {1, "ns"}};
static const struct unit size_units[] = {{GIB, "GiB"}, {MIB, "MiB"}, {KIB, "KiB"}, {1, ""}};

/* In the largest unit that keeps it exact. */
static json_t *quantity(uint64_t value, const struct unit *unit)
{
    while (value % unit->size != 0)
        unit++;
    return json_sprintf("%" PRIu64 "%s", value / unit->size, unit->name);
}

static json_t *number_if_set(int value)
{
    return value < 0 ? json_null() : json_integer(value);
}

static const char *text_if_set(const char *text)
{
    return text[0] != '\0' ? text : NULL;
}

static json_t *describe_verbs(const struct config_verbs *verbs)
{
    json_t *pkey = verbs->pkey < 0 ? json_null() : json_sprintf("0x%04x", (unsigned)verbs->pkey);
    return json_pack(
        "{s:s, s:s?, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:b}", "connect",
        config_connect_name(verbs->connect), "device", text_if_set(verbs->device), "port",
        number_if_set(verbs->port), "gid_index", number_if_set(verbs->gid_index), "pkey", pkey,
        "service_level", number_if_set(verbs->service_level), "traffic_class",
        number_if_set(verbs->traffic_class), "mtu", number_if_set(verbs->mtu), "inline_size",
        number_if_set(verbs->inline_bytes), "send_depth", number_if_set(verbs->send_depth),
        "receive_depth", number_if_set(verbs->receive_depth), "datagrams", verbs->datagrams);
}

static json_t *describe_ofi(const struct config_ofi *ofi)
{
    return json_pack("{s:s, s:s?}", "provider", ofi->provider, "domain", text_if_set(ofi->domain));
}

static json_t *describe_settings(const struct config *config)
{
    const struct {
        const char *name;
        json_t *value;
    } settings[] = {
        {"name", json_string(config->name)},
        {"fabric", json_string(config_fabric_name(config->fabric))},
        {"durability", json_string(config_durability_name(config->durability))},
        {"poll", json_string(config_poll_name(config->poll))},
        {"cpu", number_if_set(config->cpu)},
        {"heartbeat", quantity(config->heartbeat_ns, time_units)},
        {"timeout", quantity(config->timeout_ns, time_units)},
        {"ring_size", quantity(config->ring_bytes, size_units)},
        {"huge_pages", json_boolean(config->huge_pages)},
        {"retain", config->retain_bytes == RETAIN_ALL ? json_string("all")
                                                      : quantity(config->retain_bytes, size_units)},
        {"kv_limit", quantity(config->kv_limit_bytes, size_units)},
        {"data_dir", json_string(config->data_dir)},
        {"runtime_dir", json_string(config->runtime_dir)},
        {"secret_file", json_pack("s?", text_if_set(config->secret_file))},
        {"tls_cert", json_pack("s?", text_if_set(config->tls.cert))},
        {"tls_key", json_pack("s?", text_if_set(config->tls.key))},
        {"tls_ca", json_pack("s?", text_if_set(config->tls.ca))},
        {"group", json_pack("s?", text_if_set(config->group))},
        {"allow_faults", json_boolean(config->allow_faults)},
        {"listen", json_pack("s?", text_if_set(config->listen))},
        {"http_listen", json_string(config_http_listen_name(config->http.listen))},
        {"http_allow", json_pack("s?", text_if_set(config->http.allow))},
        {"verbs", describe_verbs(&config->verbs)},
        {"ofi", describe_ofi(&config->ofi)},
    };
    json_t *object = json_object();
    int failures = 0;
    for (size_t i = 0; i < sizeof settings / sizeof settings[0]; i++)
        failures += json_object_set_new(object, settings[i].name, settings[i].value) != 0;
    if (failures == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *describe_members(const struct config *config)
{
    json_t *array = json_array();
    for (size_t i = 0; i < config->member_count; i++) {
        const struct config_member *member = &config->members[i];
        json_t *item = json_pack("{s:i, s:s, s:i}", "index", member->index, "address",
                                 member->address, "port", member->port);
        if (json_array_append_new(array, item) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

static void print_section(const char *name, json_t *section, const char *if_unset)
{
    printf("\n[%s]\n", name);
    const char *key;
    json_t *value;
    json_object_foreach(section, key, value)
    {
        if (json_is_string(value))
            printf("%s = %s\n", key, json_string_value(value));
        else if (json_is_integer(value))
            printf("%s = %" JSON_INTEGER_FORMAT "\n", key, json_integer_value(value));
        else if (json_is_boolean(value))
            printf("%s = %s\n", key, json_is_true(value) ? "yes" : "no");
        else if (json_is_null(value))
            printf("# %s %s\n", key, if_unset);
    }
}

/* The text is itself a hosts file, with every default spelled out. */
static void print_text(const struct config *config, int self, json_t *settings)
{
    printf("# %s\n[hosts]\n", config->path);
    for (size_t i = 0; i < config->member_count; i++) {
        const struct config_member *member = &config->members[i];
        char text[MEMBER_TEXT_BYTES];
        printf("%d = %s%s\n", member->index, config_member_text(member, text),
               member->index == self ? "  # this member" : "");
    }
    const char *found = "is found from the member's address";
    print_section("cluster", settings, "is not set");
    if (config->fabric == FABRIC_VERBS)
        print_section("verbs", json_object_get(settings, "verbs"), found);
    if (config->fabric == FABRIC_OFI)
        print_section("ofi", json_object_get(settings, "ofi"), found);
}

int check_print(const struct config *config, int self, bool json, struct error *error)
{
    json_t *report = json_pack("{s:o, s:o, s:o}", "index", number_if_set(self), "members",
                               describe_members(config), "settings", describe_settings(config));
    if (report == NULL)
        return error_set(error, "cannot show %s: a name or path in it is not UTF-8", config->path);
    if (json) {
        (void)json_dumpf(report, stdout, 0);
        putchar('\n');
    } else {
        print_text(config, self, json_object_get(report, "settings"));
    }
    json_decref(report);
    return 0;
}
