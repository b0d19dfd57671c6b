/* engine/storage/remote/pieces.c: one search tree of all pieces, in which those that overlap are
 * equal. Memory is taken and transfers are stopped outside the mutex, since both may lead back
 * here through the budget's call to reclaim. */
#include "engine/storage/remote/pieces.h"

#include <search.h>

/* The share of the budget that may be pinned by reads ahead. */
#define PINNED_SHARE 8
/* The share that a file may take if it has to come whole. */
#define WHOLE_SHARE 4

static struct {
    pthread_mutex_t mutex;    /* Guards the rest, and each piece's pin_count and is_listed. */
    TAILQ_HEAD(, piece) idle; /* Those that nobody pins, the least recently used first. */
    void *tree;
    size_t idle_bytes, idle_limit_bytes;
    struct memory memory;
} store = {PTHREAD_MUTEX_INITIALIZER, TAILQ_HEAD_INITIALIZER(store.idle),
           .idle_limit_bytes = 64 * MIB, .memory.is_reclaimable = true};

static int compare_pieces(const void *a, const void *b)
{
    const struct piece *left = a, *right = b;
    const struct file_stat *x = &left->version, *y = &right->version;
    int64_t numbers[][2] = {{x->bytes, y->bytes},
                            {x->changed_ns, y->changed_ns},
                            {x->inode, y->inode},
                            {x->modified_ns, y->modified_ns},
                            {left->is_whole, right->is_whole}};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (numbers[i][0] != numbers[i][1])
            return numbers[i][0] < numbers[i][1] ? -1 : 1;
    }
    int order = strcmp(x->path, y->path);
    return order ? order
                 : (left->range.offset >= right->range.offset + right->range.bytes) -
                       (right->range.offset >= left->range.offset + left->range.bytes);
}

/* With the mutex held: any piece that overlaps the range. */
static struct piece *find(const struct file_stat *stat, struct byte_range range, bool is_whole)
{
    struct piece key;
    key.version = *stat, key.range = range, key.is_whole = is_whole;
    struct piece **found = tfind(&key, &store.tree, compare_pieces);
    return found ? *found : NULL;
}

static struct piece *pin(struct piece *piece)
{
    if (piece && piece->pin_count++ == 0) {
        TAILQ_REMOVE(&store.idle, piece, link);
        store.idle_bytes -= memory_size(piece);
    }
    return piece;
}

static struct piece *pin_at(const struct file_stat *stat, int64_t offset)
{
    struct piece *whole = find(stat, (struct byte_range){offset, 1}, true);
    return pin(whole ? whole : find(stat, (struct byte_range){offset, 1}, false));
}

static void unlist(struct piece *piece)
{
    if (piece->is_listed)
        tdelete(piece, &store.tree, compare_pieces);
    piece->is_listed = false;
}

static void destroy(struct piece *piece)
{
    transfer_finish(&piece->transfer);
    memory_free(piece);
}

/* Frees the oldest idle piece if more than that many bytes are idle, and gives its size. */
static size_t evict_above(size_t limit_bytes)
{
    pthread_mutex_lock(&store.mutex);
    struct piece *piece = store.idle_bytes > limit_bytes ? pin(TAILQ_FIRST(&store.idle)) : NULL;
    if (piece)
        unlist(piece);
    pthread_mutex_unlock(&store.mutex);
    size_t bytes = memory_size(piece);
    if (piece)
        destroy(piece);
    return bytes;
}

/*     | struct piece | path | ETag | data |  */
static struct piece *create(const struct file_stat *stat, struct byte_range range, bool is_whole,
                            struct error *err)
{
    size_t text_bytes = strlen(stat->path) + (stat->etag ? strlen(stat->etag) : 0) + 2;
    struct piece *piece =
        memory_alloc(&store.memory, sizeof *piece + text_bytes + (size_t)range.bytes, err);
    if (!piece)
        return NULL;
    char *text = (char *)(piece + 1);
    *piece = (struct piece){*stat, range, is_whole, text + text_bytes, .pin_count = 1};
    piece->version.path = text;
    piece->version.content_hash = NULL;
    text = stpcpy(text, stat->path) + 1;
    piece->version.etag = stat->etag ? strcpy(text, stat->etag) : NULL;
    piece->transfer.request = (struct request){.path = piece->version.path,
                                               .roots = stat->roots,
                                               .version = &piece->version,
                                               .offset = range.offset,
                                               .bytes = (size_t)range.bytes,
                                               .into = piece->data};
    return piece;
}

/* Lists and starts a new piece, or frees it if another thread was first. */
static bool start(struct piece *piece)
{
    pthread_mutex_lock(&store.mutex);
    struct piece **listed = tsearch(piece, &store.tree, compare_pieces);
    bool is_first = !listed || *listed == piece;
    piece->is_listed = listed && is_first;
    if (is_first)
        transfer_start(&piece->transfer);
    pthread_mutex_unlock(&store.mutex);
    if (!is_first)
        memory_free(piece);
    return is_first;
}

bool piece_can_hold_whole(const struct file_stat *stat)
{
    return (size_t)stat->bytes <= memory_budget_bytes() / WHOLE_SHARE;
}

struct piece *piece_get(const struct file_stat *stat, struct byte_range range, bool is_optional,
                        struct error *err)
{
    bool is_whole = stat->content_hash;
    range = is_whole ? (struct byte_range){0, stat->bytes} : range;
    if (is_whole && !piece_can_hold_whole(stat)) {
        error_set(err, STATUS_REMOTE_ERROR,
                  "Have the server send one of those headers, download the file, or start the "
                  "service with a --memory of over four times its size.",
                  "cannot read \"%s\": with no ETag or Last-Modified its parts could be of "
                  "different versions, and it is too large to hold whole",
                  stat->path);
        return NULL;
    }
    for (;;) {
        pthread_mutex_lock(&store.mutex);
        struct piece *piece = pin_at(stat, range.offset);
        for (const struct piece *later; !piece && (later = find(stat, range, false));)
            range.bytes = later->range.offset - range.offset;
        size_t pinned_bytes = store.memory.used_bytes - store.idle_bytes;
        pthread_mutex_unlock(&store.mutex);
        if (piece)
            return piece;
        if (is_optional &&
            (pinned_bytes + (size_t)range.bytes > memory_budget_bytes() / PINNED_SHARE ||
             !memory_has_room(pinned_bytes + (size_t)range.bytes)))
            return NULL;
        piece = create(stat, range, is_whole, err);
        if (!piece || start(piece))
            return piece;
    }
}

struct piece *piece_get_whole(const struct file_stat *stat)
{
    struct byte_range all = {0, stat->bytes};
    while (piece_can_hold_whole(stat)) {
        pthread_mutex_lock(&store.mutex);
        struct piece *piece = pin(find(stat, all, true));
        pthread_mutex_unlock(&store.mutex);
        if (piece || !(piece = create(stat, all, true, NULL)) || start(piece))
            return piece;
    }
    return NULL;
}

struct piece *piece_find(const struct file_stat *stat, int64_t offset)
{
    pthread_mutex_lock(&store.mutex);
    struct piece *piece = pin_at(stat, offset);
    pthread_mutex_unlock(&store.mutex);
    return piece;
}

void piece_forget(struct piece *piece)
{
    pthread_mutex_lock(&store.mutex);
    unlist(piece);
    pthread_mutex_unlock(&store.mutex);
}

void piece_release(struct piece *piece)
{
    pthread_mutex_lock(&store.mutex);
    bool is_last = --piece->pin_count == 0;
    bool is_kept = is_last && piece->is_listed && piece->transfer.state == TRANSFER_ENDED &&
                   piece->transfer.status == STATUS_OK;
    if (is_kept) {
        TAILQ_INSERT_TAIL(&store.idle, piece, link);
        store.idle_bytes += memory_size(piece);
    } else if (is_last) {
        unlist(piece);
    }
    size_t limit_bytes = MAX(store.idle_limit_bytes, memory_size(piece));
    pthread_mutex_unlock(&store.mutex);
    if (is_last && !is_kept)
        destroy(piece);
    while (is_kept && evict_above(limit_bytes))
        continue;
}

void remote_configure(size_t kept_bytes)
{
    store.idle_limit_bytes = kept_bytes;
}

size_t remote_reclaim(size_t bytes)
{
    size_t freed = 0;
    for (size_t more; freed < bytes && (more = evict_above(0));)
        freed += more;
    return freed;
}

size_t remote_kept_bytes(void)
{
    return store.memory.used_bytes;
}

void remote_stop(void)
{
    remote_reclaim(SIZE_MAX);
    transfers_stop();
}
