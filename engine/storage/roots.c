/* engine/storage/roots.c: keeps users' paths inside the allowed roots. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/storage/path.h"
#include "engine/storage/storage_internal.h"

bool roots_forbid(const struct storage_roots *roots, const char *resolved)
{
    return roots->forbidden && path_is_within(roots->forbidden, resolved);
}

enum status roots_check(const struct storage_roots *roots, const char *path, const char *resolved,
                        struct error *err)
{
    if (roots_forbid(roots, resolved))
        return error_set(err, STATUS_FORBIDDEN, NULL, "path \"%s\" lies in the service's home",
                         path);
    for (int i = 0; i < roots->allowed.count; i++) {
        if (path_is_within(roots->allowed.items[i], resolved))
            return STATUS_OK;
    }
    return error_set(err, STATUS_FORBIDDEN,
                     "Check the path, or start the service with a root that holds it: --data-root "
                     "to read, --write-root to write.",
                     "path \"%.*s\" lies outside the allowed folders",
                     (int)strcspn(path, path_is_url(path) ? "?" : ""), path);
}

enum status storage_check_open(const struct storage_roots *roots, int descriptor, const char *path,
                               struct error *err)
{
    char link[32], resolved[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t length = readlink(link, resolved, sizeof resolved - 1);
    if (length < 0)
        return error_from_errno(err, "could not learn from /proc where \"%s\" lies", path);
    resolved[length] = '\0';
    return roots_check(roots, path, resolved, err);
}

enum status storage_resolve(const struct storage_roots *roots, const char *path,
                            struct arena *arena, const char **resolved, struct error *err)
{
    char real[PATH_MAX];
    TRY(path_resolve(arena, NULL, path, &path, err));
    /* A dataset's path is stored, logged and shown to all who may read. */
    if (path_holds_secret(path))
        return error_set(err, STATUS_BAD_REQUEST, "Use an s3:// URL and the AWS_* variables.",
                         "a URL cannot hold a signature, a token or a key");
    if (path_is_url(path))
        return roots_check(roots, path, *resolved = path, err);
    if (realpath(path, real)) {
        *resolved = arena_strdup(arena, real);
        return roots_check(roots, path, real, err);
    }
    /* Whether a path exists is told only of places that the caller may see. */
    int reason = errno;
    char *parent = arena_printf(arena, "%s%s", path[0] == '/' ? "/" : "./", path);
    for (char *slash; (slash = strrchr(parent, '/'));) {
        *slash = '\0';
        if (realpath(slash == parent ? "/" : parent, real)) {
            TRY(roots_check(roots, path, real, err));
            break;
        }
    }
    errno = reason;
    error_from_errno(err, "could not find \"%s\"", path);
    return error_hint(err, "Check its spelling and letter case. A relative path starts from the "
                           "service's working directory, or else from a data root.");
}

enum status storage_refer(const struct storage_roots *roots, const char *path, int64_t bytes,
                          int64_t stamp, struct arena *arena, struct file_stat *file,
                          struct error *err)
{
    /* A link that leads out of the roots is caught when the file is opened. */
    if (strstr(path, "/..") || path_is_http(path) ||
        roots_check(roots, path, path, NULL) != STATUS_OK)
        TRY(storage_resolve(roots, path, arena, &path, err));
    *file = (struct file_stat){path, bytes, stamp, .relative_at = (int)(path_name(path) - path),
                               .roots = roots};
    return STATUS_OK;
}
