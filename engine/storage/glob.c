/* engine/storage/glob.c: globs, and the names that are not data. */
#include "engine/storage/glob.h"

#include <fnmatch.h>
#include <stdio.h>
#include <strings.h>

#include "base/buffer.h"

/* The longest key that S3 allows. */
#define MAX_KEY_BYTES 1024

static bool ends_with_any(const char *name, const char *const *suffixes, size_t count)
{
    size_t length = strlen(name);
    for (size_t i = 0; i < count; i++) {
        size_t suffix_length = strlen(suffixes[i]);
        const char *end = name + length - MIN(length, suffix_length);
        if ((*end | 0x20) == (*suffixes[i] | 0x20) && strcasecmp(end, suffixes[i]) == 0)
            return true;
    }
    return false;
}

/* A partition column's name may start with an underscore too. */
bool name_is_hidden(const char *name)
{
    static const char *const markers[] = {"_$folder$", "._COPYING_", "Thumbs.db", "desktop.ini"};
    return name[0] == '.' || (name[0] == '_' && !strchr(name, '=')) ||
           ends_with_any(name, markers, COUNT_OF(markers));
}

static bool (*has_data_extension)(const char *name);

void glob_configure(bool (*is_data_name)(const char *name))
{
    has_data_extension = is_data_name;
}

/* "a.csv.part" is a copy of "a.csv", while "0001.part" and "sales.east.old" may be data. */
static bool is_marked_copy(const char *name)
{
    static const char *const marks[] = {".part", ".old", ".temp", ".download"};
    if (!has_data_extension || !ends_with_any(name, marks, COUNT_OF(marks)))
        return false;
    char original[MAX_KEY_BYTES + 1];
    snprintf(original, sizeof original, "%.*s", (int)(strrchr(name, '.') - name), name);
    return has_data_extension(original);
}

/* What people keep beside data. Reading a backup or a partial download would double rows. Only
 * known kinds are listed, since leaving out a data file with an odd name would lose rows. */
static bool is_stray(const char *name)
{
    static const char *const companions[] = {".md",  ".rst", ".pdf",  ".html",  ".docx", ".png",
                                             ".jpg", ".svg", ".py",   ".ipynb", ".r",    ".sh",
                                             ".sql", ".yml", ".yaml", ".crc",   ".md5",  ".sha256"};
    static const char *const leftovers[] = {
        ".bak",    ".orig",    "~",         ".tmp",        ".crdownload",     ".inprogress",
        ".backup", ".partial", ".filepart", ".opdownload", ":Zone.Identifier"};
    static const char *const documents[] = {"README",  "Readme", "readme",
                                            "LICENSE", "NOTICE", "CHANGELOG"};
    for (size_t i = 0; i < COUNT_OF(documents); i++) {
        size_t length = name[0] == documents[i][0] ? strlen(documents[i]) : 0;
        if (length && strncmp(name, documents[i], length) == 0 &&
            (!name[length] || strcasecmp(name + length, ".txt") == 0))
            return true;
    }
    return strncmp(name, "~$", 2) == 0 || is_marked_copy(name) ||
           ends_with_any(name, companions, COUNT_OF(companions)) ||
           ends_with_any(name, leftovers, COUNT_OF(leftovers));
}

/* A glob that spells out how its files' names end gets those files, whatever they are. */
bool glob_skips_file(const struct glob *glob, const char *name)
{
    const char *last = glob->parts.count ? glob->parts.items[glob->parts.count - 1] : "*";
    return is_stray(name) &&
           (last[strlen(last) - 1] == '*' || fnmatch(last, name, FNM_EXTMATCH) != 0);
}

/* The names lie one after another, each with a zero byte, up to `end`. Only the latest "**" ever
 * needs to take more of them. */
static bool names_match(struct name_list parts, const char *name, const char *end)
{
    const char *retry_name = NULL;
    for (int part = 0, retry_part = 0; part < parts.count;) {
        if (name > end)
            return false;
        if (strcmp(parts.items[part], "**") == 0) {
            retry_part = ++part;
            retry_name = name;
        } else if (fnmatch(parts.items[part], name, FNM_EXTMATCH) == 0) {
            part++;
            name += strlen(name) + 1;
        } else if (retry_name) {
            part = retry_part;
            name = retry_name += strlen(retry_name) + 1;
        } else {
            return false;
        }
    }
    return true;
}

bool glob_matches(const struct glob *glob, const char *relative)
{
    char names[4 * MAX_KEY_BYTES];
    size_t length = strlen(relative);
    if (length >= sizeof names)
        return false;
    const char *last = "";
    for (char *rest = strcpy(names, relative); rest;) {
        if (name_is_hidden(last = strsep(&rest, "/")))
            return false;
    }
    return *last && !glob_skips_file(glob, last) && names_match(glob->parts, names, names + length);
}

/* Rewrites {a,b} as fnmatch's @(a|b), and keeps its other extensions from applying. */
static const char *fnmatch_pattern(struct arena *arena, const char *glob)
{
    struct buffer out = {0};
    int depth = 0;
    for (const char *at = glob; *at; at++) {
        if (*at == '\\' && at[1]) {
            buffer_append(&out, at++, 2);
        } else if (*at == '{' || (depth && (*at == '}' || *at == ','))) {
            buffer_append_text(&out, *at == '{' ? "@(" : *at == '}' ? ")" : "|");
            depth += (*at == '{') - (*at == '}');
        } else {
            buffer_append_text(&out, strchr("()|", *at) ? "\\" : "");
            buffer_append_char(&out, *at);
        }
    }
    return buffer_finish(&out, arena);
}

const char *glob_split(struct arena *arena, const char *text, struct glob *glob)
{
    size_t start = strcspn(text, GLOB_CHARACTERS);
    while (start > 0 && text[start - 1] != '/')
        start--;
    *glob = (struct glob){0};
    char *rest = arena_strdup(arena, text + start), *position;
    for (char *part = strtok_r(rest, "/", &position); part; part = strtok_r(NULL, "/", &position))
        LIST_PUSH(arena, &glob->parts, fnmatch_pattern(arena, part));
    return start ? arena_strndup(arena, text, start) : ".";
}
