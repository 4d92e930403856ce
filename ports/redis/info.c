#include "ports/redis/info.h"

#include "common/base/text.h"
#include "ports/redis/state.h"

/* redis-cli asks this for its hints, and does without. */
bool run_command_docs(struct connection *connection, const struct words *words)
{
    (void)words;
    resp_map(&connection->out, 0);
    return true;
}

/* redis-benchmark asks for these two, and warns if they are missing. */
bool run_config_get(struct connection *connection, const struct words *words)
{
    bool save = false;
    bool append_only = false;
    for (size_t at = 2; at < words->count; at++) {
        save |= word_is(words->at[at], "save");
        append_only |= word_is(words->at[at], "appendonly");
    }
    resp_map(&connection->out, (uint64_t)save + append_only);
    if (save)
        resp_named_text(&connection->out, "save", "");
    if (append_only)
        resp_named_text(&connection->out, "appendonly", "yes");
    return true;
}

static bool wants_section(const struct words *words, const char *section)
{
    for (size_t at = 1; at < words->count; at++) {
        struct word word = words->at[at];
        if (word_is(word, section) || word_is(word, "all") || word_is(word, "default") ||
            word_is(word, "everything"))
            return true;
    }
    return words->count == 1;
}

/* Every member takes appends, so each is a master to a Redis client. */
bool run_info(struct connection *connection, const struct words *words)
{
    const struct redis *redis = connection->redis;
    const struct net_quota *quota = connection->net->quota;
    char text[1024] = "";
    if (wants_section(words, "server"))
        text_append(text, sizeof text,
                    "# Server\r\nredis_version:" REDIS_VERSION "\r\nredis_mode:standalone\r\n"
                    "baton_version:" PACKAGE_VERSION "\r\nbaton_member:%d\r\n\r\n",
                    redis->host.place->self);
    if (wants_section(words, "clients"))
        text_append(
            text, sizeof text,
            "# Clients\r\nconnected_clients:%zu\r\nblocked_clients:%zu\r\nmaxclients:%zu\r\n"
            "baton_buffered_bytes:%zu\r\n\r\n",
            quota->count, connection_count(&redis->fetching.blocked), quota->max_count,
            redis->buffered_bytes);
    if (wants_section(words, "persistence"))
        text_append(text, sizeof text, "# Persistence\r\nloading:0\r\n\r\n");
    if (wants_section(words, "replication"))
        text_append(text, sizeof text,
                    "# Replication\r\nrole:master\r\nconnected_slaves:0\r\n\r\n");
    if (wants_section(words, "cluster"))
        text_append(text, sizeof text, "# Cluster\r\ncluster_enabled:0\r\n");
    resp_verbatim(&connection->out, text);
    return true;
}

bool run_role(struct connection *connection, const struct words *words)
{
    (void)words;
    resp_array(&connection->out, 3);
    resp_text(&connection->out, "master");
    resp_integer(&connection->out, 0);
    resp_array(&connection->out, 0);
    return true;
}
