/* engine/storage/remote/s3_settings.c: a variable wins over the credentials file, and that over the
 * config file, as in Amazon's own tools. */
#include "engine/storage/remote/s3_settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/fields.h"
#include "base/map.h"
#include "engine/storage/remote.h"

#define DEFAULT_ATTEMPTS 8
#define MAX_ATTEMPTS 100

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static char *trim(char *text)
{
    while (isspace((uint8_t)*text))
        text++;
    for (size_t length = strlen(text); length && isspace((uint8_t)text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* Adds a profile's "name = value" lines, and says whether the file has that profile. Of the groups
 * that indented lines make, only "s3" is ours. */
static bool read_profile(const char *path, const char *profile, struct map *values)
{
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    bool is_found = false, is_inside = false, is_foreign_group = false;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, file) >= 0;) {
        char *rest = trim(line);
        bool is_indented = rest != line;
        if (*rest == '[') {
            rest++;
            char *name = trim(strsep(&rest, "]"));
            name = strncmp(name, "profile ", 8) == 0 ? trim(name + 8) : name;
            is_found |= is_inside = strcmp(name, profile) == 0;
            is_foreign_group = false;
        } else if (is_inside && !strchr("#;", *rest) && strchr(rest, '=')) {
            const char *name = trim(strsep(&rest, "=")), *value = trim(rest);
            if (!is_indented)
                is_foreign_group = !*value && strcmp(name, "s3") != 0;
            if (*value && !is_foreign_group)
                *map_slot_name(values, name) = arena_strdup(values->arena, value);
        }
    }
    free(line);
    fclose(file);
    return is_found;
}

static const char *shared_file(struct arena *arena, const char *override, const char *name)
{
    return variable(override) ? variable(override)
           : variable("HOME") ? arena_printf(arena, "%s/.aws/%s", variable("HOME"), name)
                              : NULL;
}

static const char *setting(const struct map *profile, const char *first, const char *second,
                           const char *name)
{
    return variable(first)              ? variable(first)
           : second && variable(second) ? variable(second)
                                        : map_get_name(profile, name);
}

static bool fits_header(const char *text)
{
    while (text && isgraph((uint8_t)*text))
        text++;
    return !text || !*text;
}

static enum status choose_credentials(const struct map *profile, struct s3_settings *settings,
                                      struct error *err)
{
    static const char *const indirect[] = {"role_arn", "credential_process", "sso_session",
                                           "sso_start_url"};
    settings->key_id = variable("AWS_ACCESS_KEY_ID");
    settings->secret = variable("AWS_SECRET_ACCESS_KEY");
    settings->token = variable("AWS_SESSION_TOKEN");
    if (!settings->key_id && !settings->secret) {
        for (size_t i = 0; i < COUNT_OF(indirect); i++) {
            if (map_get_name(profile, indirect[i]))
                return error_set(err, STATUS_INVALID_OPTION,
                                 "Put the keys that \"aws configure export-credentials\" gives in "
                                 "the environment, or in another profile.",
                                 "the AWS profile uses %s, which is not supported", indirect[i]);
        }
        settings->key_id = map_get_name(profile, "aws_access_key_id");
        settings->secret = map_get_name(profile, "aws_secret_access_key");
        settings->token = map_get_name(profile, "aws_session_token");
    }
    if (!settings->key_id != !settings->secret)
        return error_set(err, STATUS_INVALID_OPTION,
                         "Set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither.",
                         "the AWS credentials lack the %s", settings->key_id ? "secret" : "key id");
    if (!fits_header(settings->key_id) || !fits_header(settings->token))
        return error_set(err, STATUS_INVALID_OPTION, NULL,
                         "the AWS key id or session token holds a space or a line break");
    return STATUS_OK;
}

bool s3_is_region(const char *text)
{
    size_t length = strlen(text);
    for (const char *at = text; *at; at++) {
        if (!isalnum((uint8_t)*at) && *at != '-' && *at != '_')
            return false;
    }
    return length > 0 && length < 64;
}

static enum status choose_place(const struct map *profile, struct s3_settings *settings,
                                struct error *err)
{
    settings->region = setting(profile, "AWS_REGION", "AWS_DEFAULT_REGION", "region");
    if (settings->region && !s3_is_region(settings->region))
        return error_set(err, STATUS_INVALID_OPTION, NULL, "\"%s\" is not an AWS region",
                         settings->region);
    const char *style = setting(profile, "AWS_S3_ADDRESSING_STYLE", NULL, "addressing_style");
    int choice = ADDRESSING_AUTO;
    if (style)
        TRY(field_choose("the S3 addressing style", style,
                         (const char *[]){"auto", "path", "virtual", NULL}, &choice, err));
    settings->addressing = choice;
    const char *given = setting(profile, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "endpoint_url");
    if (given && path_resolve(profile->arena, NULL, given, &settings->endpoint, err) != STATUS_OK)
        return error_prefix(err, "the S3 endpoint");
    if (given && (!path_is_http(settings->endpoint) || strchr(settings->endpoint, '?')))
        return error_set(err, STATUS_INVALID_OPTION, NULL,
                         "the S3 endpoint must be a URL such as https://host:9000");
    return STATUS_OK;
}

/* A profile may keep its endpoint in a section of its own. Without it, its keys would go to Amazon.
 */
static enum status read_services(const char *config, struct map *profile, struct error *err)
{
    const char *name = map_get_name(profile, "services");
    if (!name || read_profile(config, arena_printf(profile->arena, "services %s", name), profile))
        return STATUS_OK;
    return error_set(err, STATUS_INVALID_OPTION, NULL,
                     "the AWS config file has no section [services %s]", name);
}

enum status s3_settings_read(struct arena *arena, struct s3_settings *settings, struct error *err)
{
    struct map profile = {.arena = arena};
    const char *named = variable("AWS_PROFILE"), *name = named ? named : "default";
    const char *config = shared_file(arena, "AWS_CONFIG_FILE", "config");
    bool is_found = read_profile(config, name, &profile);
    is_found |= read_profile(shared_file(arena, "AWS_SHARED_CREDENTIALS_FILE", "credentials"), name,
                             &profile);
    const char *attempts = setting(&profile, "AWS_MAX_ATTEMPTS", NULL, "max_attempts");
    long count = attempts ? strtol(attempts, NULL, 10) : DEFAULT_ATTEMPTS;
    *settings =
        (struct s3_settings){.ca_bundle = setting(&profile, "AWS_CA_BUNDLE", NULL, "ca_bundle"),
                             .max_attempts = (int)MIN(MAX(count, 1), MAX_ATTEMPTS)};
    if (named && !is_found)
        return error_set(err, STATUS_INVALID_OPTION, "Check AWS_PROFILE.",
                         "neither the AWS credentials file nor the config file has profile \"%s\"",
                         named);
    TRY(read_services(config, &profile, err));
    TRY(choose_credentials(&profile, settings, err));
    return choose_place(&profile, settings, err);
}

enum status remote_check_settings(struct error *err)
{
    struct arena *arena = arena_create(NULL);
    struct s3_settings settings;
    enum status status = s3_settings_read(arena, &settings, err);
    arena_destroy(arena);
    return status;
}

const char *s3_bucket(struct arena *arena, const char *path)
{
    path += strlen("s3://");
    return arena_strndup(arena, path, strcspn(path, "/"));
}

const char *s3_key(const char *path)
{
    const char *slash = strchr(path + strlen("s3://"), '/');
    return slash ? slash + 1 : "";
}

const char *s3_url(struct arena *arena, const struct s3_settings *settings, const char *region,
                   const char *path)
{
    const char *bucket = s3_bucket(arena, path), *key = s3_key(path);
    const char *endpoint = settings->endpoint
                               ? settings->endpoint
                               : arena_printf(arena, "https://s3.%s.amazonaws.com%s", region,
                                              strncmp(region, "cn-", 3) == 0 ? ".cn" : "");
    /* Amazon's certificates cover no bucket whose name has a dot. */
    bool is_in_host = settings->addressing == ADDRESSING_AUTO
                          ? !settings->endpoint && !strpbrk(bucket, "._ABCDEFGHIJKLMNOPQRSTUVWXYZ")
                          : settings->addressing == ADDRESSING_VIRTUAL;
    const char *host = strstr(endpoint, "://") + 3;
    struct buffer url = {0};
    if (is_in_host)
        buffer_printf(&url, "%.*s%s.%s/", (int)(host - endpoint), endpoint, bucket, host);
    else
        buffer_printf(&url, "%s/%s%s", endpoint, bucket, *key ? "/" : "");
    path_encode(&url, key, "/");
    return buffer_finish(&url, arena);
}
