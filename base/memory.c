/* base/memory.c: accounting, and the recycling of large blocks.
 *
 *     | header, 64 bytes | the caller's bytes | READ_SLACK_BYTES |
 *
 * Touching fresh pages costs far more than filling them, so freed blocks wait in lists by size
 * class, four classes to each doubling, until the process has been idle for a while. Each core
 * has lists of its own to take from first, since it still has those blocks in its cache. Small ones
 * wait with the thread that freed them: a short query takes dozens, of sizes that are just past
 * those which malloc serves quickly. */
#include "base/memory.h"

#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

#define HEADER_BYTES 64
#define OVERHEAD_BYTES (HEADER_BYTES + READ_SLACK_BYTES)
#define HUGE_PAGE_BYTES (2 * MIB)
#define PAGE_BYTES (4 * KIB)
#define MAX_BLOCK_BYTES ((size_t)1 << 46)
/* This share of the budget is too little to refuse. */
#define TRIFLING_SHARE 64
/* malloc keeps what is freed, so it is trimmed when it has this share, or as much as is spare. */
#define UNTRIMMED_SHARE 16
/* What recycled blocks may add to the peak of those in use. */
#define SPARE_SHARE 16
#define MIN_SPARE_BYTES (12 * MIB)
#define CLASS_COUNT (48 * 4)
#define CORE_LISTS 8
#define SMALL_STEP_BYTES 128
#define SMALL_CLASS_COUNT 128
/* Each class is larger by this share, or a power of two with a header would take the next one. */
#define HEADROOM_SHARE 256

/* The sanitizer must see every block's exact size and life. */
#ifdef __SANITIZE_ADDRESS__
#define RECYCLED_MIN_BYTES SIZE_MAX
#define MAPPED_MIN_BYTES SIZE_MAX
#define KEEPS_SMALL false
#else
#define RECYCLED_MIN_BYTES ((size_t)SMALL_CLASS_COUNT * SMALL_STEP_BYTES)
#define MAPPED_MIN_BYTES HUGE_PAGE_BYTES
#define KEEPS_SMALL true
#endif
#define THREAD_KEPT_BYTES (192 * KIB)

struct header {
    struct memory *account;
    size_t bytes;
    void *allocation;
    struct header *next_recycled;
};

static size_t budget_bytes = SIZE_MAX, reserve_bytes, spare_bytes = MIN_SPARE_BYTES;
static atomic_size_t used_bytes, reclaimable_bytes;
static atomic_size_t untrimmed_bytes; /* About how much malloc holds of what it was given back. */
static void (*reclaim_memory)(void *state, size_t bytes);
static void *reclaim_state;

static struct {
    pthread_mutex_t mutex; /* Guards the rest. */
    struct header *lists[CLASS_COUNT][CORE_LISTS];
    size_t bytes;
    size_t peak_used_bytes; /* Of the budget, since the lists were last emptied. */
    bool wanted;            /* Whether a block was asked for since the last trim. */
} recycled = {.mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};

static _Thread_local struct {
    struct header *lists[SMALL_CLASS_COUNT];
    size_t bytes;
    bool is_registered; /* To be emptied when the thread ends. */
} kept;

void memory_configure(size_t budget, void (*reclaim)(void *state, size_t bytes), void *state)
{
    budget_bytes = budget;
    reclaim_memory = reclaim;
    reclaim_state = state;
}

size_t memory_budget_bytes(void)
{
    return budget_bytes;
}

size_t memory_used_bytes(void)
{
    return used_bytes;
}

void memory_set_reserve(size_t bytes)
{
    reserve_bytes = bytes;
}

void memory_set_spare(size_t bytes)
{
    spare_bytes = MAX(bytes, MIN_SPARE_BYTES);
}

/* Other threads take memory meanwhile, so this goes on for as long as the caches give some up. */
static bool make_room(size_t bytes)
{
    for (size_t wanted, held = SIZE_MAX; (wanted = used_bytes + bytes) > budget_bytes;) {
        size_t reclaimable = reclaimable_bytes;
        if (!reclaim_memory || reclaimable >= held || wanted - budget_bytes > reclaimable)
            return false;
        held = reclaimable;
        reclaim_memory(reclaim_state, wanted - budget_bytes);
    }
    return true;
}

bool memory_has_room(size_t bytes)
{
    return bytes <= budget_bytes / TRIFLING_SHARE || make_room(reserve_bytes + bytes);
}

static size_t round_to_class(size_t bytes)
{
    if (bytes < RECYCLED_MIN_BYTES)
        return bytes;
    bytes -= bytes / (HEADROOM_SHARE + 1);
    size_t step = (size_t)1 << (bit_width(bytes) - 3), rounded = ROUND_UP(bytes, step);
    return rounded + rounded / HEADROOM_SHARE;
}

static int class_of(size_t rounded_bytes)
{
    int width = bit_width(rounded_bytes);
    return width * 4 + (int)(rounded_bytes >> (width - 3) & 3);
}

static size_t mapping_bytes(size_t bytes)
{
    return ROUND_UP(bytes + OVERHEAD_BYTES, PAGE_BYTES);
}

static char *map_huge_pages(size_t bytes)
{
    char *mapped = mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)mapped % HUGE_PAGE_BYTES;
    if (lead)
        munmap(mapped, lead);
    munmap(mapped + lead + bytes, HUGE_PAGE_BYTES - lead);
    madvise(mapped + lead, bytes, MADV_HUGEPAGE);
    return mapped + lead;
}

static struct header *take_from_system(size_t bytes)
{
    /* malloc's fast paths don't serve aligned requests, so small blocks are aligned here. */
    char *allocation = bytes >= MAPPED_MIN_BYTES ? map_huge_pages(mapping_bytes(bytes))
                                                 : malloc(bytes + OVERHEAD_BYTES + 48);
    if (!allocation)
        return NULL;
    struct header *header = (struct header *)(allocation + -(uintptr_t)allocation % HEADER_BYTES);
    *header = (struct header){.bytes = bytes, .allocation = allocation};
    return header;
}

static void return_to_system(struct header *header)
{
    if (header->bytes >= MAPPED_MIN_BYTES)
        munmap(header, mapping_bytes(header->bytes));
    else
        free(header->allocation);
}

static void empty_kept(__attribute__((unused)) void *unused)
{
    for (int list = 0; list < SMALL_CLASS_COUNT; list++) {
        for (struct header *header; (header = kept.lists[list]); return_to_system(header))
            kept.lists[list] = header->next_recycled;
    }
    kept.bytes = 0;
}

static pthread_key_t kept_key;

__attribute__((constructor)) static void create_kept_key(void)
{
    if (pthread_key_create(&kept_key, empty_kept) != 0)
        abort();
}

/* What a small block really holds, so that it can serve any size of its class. */
static size_t small_room(size_t bytes)
{
    return bytes | (SMALL_STEP_BYTES - 1);
}

static struct header *take_small(size_t bytes)
{
    struct header **list = &kept.lists[bytes / SMALL_STEP_BYTES], *header = *list;
    if (header) {
        *list = header->next_recycled;
        kept.bytes -= small_room(bytes);
    } else if (!(header = take_from_system(small_room(bytes)))) {
        return NULL;
    }
    header->bytes = bytes;
    return header;
}

/* Starting afresh when there are too many gets rid of the sizes that are no longer asked for. */
static void keep_small(struct header *header)
{
    if (!kept.is_registered)
        kept.is_registered = pthread_setspecific(kept_key, &kept) == 0;
    if (kept.bytes > THREAD_KEPT_BYTES)
        empty_kept(NULL);
    struct header **list = &kept.lists[header->bytes / SMALL_STEP_BYTES];
    header->next_recycled = *list;
    *list = header;
    kept.bytes += small_room(header->bytes);
}

static unsigned own_core(void)
{
    return (unsigned)sched_getcpu() % CORE_LISTS;
}

/* A list that has a block of the class, or NULL. */
static struct header **list_with_block(int class, unsigned core)
{
    for (unsigned i = 0; i < CORE_LISTS; i++) {
        struct header **list = &recycled.lists[class][(core + i) % CORE_LISTS];
        if (*list)
            return list;
    }
    return NULL;
}

/* Returns the largest recycled blocks to the system until at most keep_bytes are left. */
static void shrink_recycled(size_t keep_bytes)
{
    struct header *surplus = NULL;
    pthread_mutex_lock(&recycled.mutex);
    for (int class = CLASS_COUNT - 1; class >= 0 && recycled.bytes > keep_bytes; class --) {
        for (struct header **list;
             recycled.bytes > keep_bytes && (list = list_with_block(class, 0));) {
            struct header *header = *list;
            *list = header->next_recycled;
            recycled.bytes -= header->bytes;
            header->next_recycled = surplus;
            surplus = header;
        }
    }
    pthread_mutex_unlock(&recycled.mutex);
    for (struct header *next; surplus; surplus = next) {
        next = surplus->next_recycled;
        if (surplus->bytes < MAPPED_MIN_BYTES)
            untrimmed_bytes += surplus->bytes;
        return_to_system(surplus);
    }
}

/* Before a block is taken from the system. malloc serves all but the mapped from what it holds. */
static void limit_untrimmed(size_t bytes, size_t most_bytes)
{
    size_t held = untrimmed_bytes;
    if (bytes < MAPPED_MIN_BYTES)
        atomic_compare_exchange_strong(&untrimmed_bytes, &held, held - MIN(held, bytes));
    if (untrimmed_bytes > most_bytes) {
        untrimmed_bytes = 0;
        malloc_trim(0);
    }
}

/* The list to take from, or NULL. While memory is plentiful, a mapped block of up to twice the size
 * is better than a fresh one. */
static struct header **find_recycled(size_t bytes)
{
    int exact = class_of(bytes);
    bool may_be_larger = bytes >= MAPPED_MIN_BYTES && used_bytes + bytes < budget_bytes / 4;
    int largest = may_be_larger ? MIN(exact + 4, CLASS_COUNT - 1) : exact;
    struct header **list = NULL;
    for (int class = exact; !list && class <= largest; class ++)
        list = list_with_block(class, own_core());
    return list;
}

/* For bytes that have been charged. What the block has beyond them is charged here. */
static struct header *take_block(size_t bytes)
{
    if (bytes < RECYCLED_MIN_BYTES)
        return KEEPS_SMALL ? take_small(bytes) : take_from_system(bytes);
    pthread_mutex_lock(&recycled.mutex);
    struct header **list = find_recycled(bytes), *header = list ? *list : NULL;
    if (header) {
        *list = header->next_recycled;
        recycled.bytes -= header->bytes;
        used_bytes += header->bytes - bytes;
    }
    recycled.wanted = true;
    size_t waiting_bytes = recycled.bytes, used = used_bytes;
    size_t peak = recycled.peak_used_bytes = MAX(recycled.peak_used_bytes, used);
    pthread_mutex_unlock(&recycled.mutex);
    if (header)
        return header;
    /* Recycled blocks are resident too, so they make way within the budget, and rather than take
     * the process far past the most that it has needed at once. */
    size_t spare = MAX(peak / SPARE_SHARE, spare_bytes), most = MIN(budget_bytes, peak + spare);
    size_t room = MIN(most - MIN(used, most), budget_bytes / 8);
    if (waiting_bytes > room)
        shrink_recycled(room);
    limit_untrimmed(bytes, MIN(spare, budget_bytes / UNTRIMMED_SHARE));
    return take_from_system(bytes);
}

/* Charges the budget, and says whether it had room. */
static bool charge(size_t bytes)
{
    size_t used = atomic_fetch_add(&used_bytes, bytes) + bytes;
    if (LIKELY(used <= budget_bytes))
        return true;
    if (reclaim_memory && bytes <= budget_bytes)
        reclaim_memory(reclaim_state, used - budget_bytes);
    return make_room(0);
}

static void *hand_out(struct memory *account, struct header *header)
{
    header->account = account;
    for (; account; account = account->parent) {
        if (account->is_reclaimable)
            reclaimable_bytes += header->bytes;
        size_t used = atomic_fetch_add(&account->used_bytes, header->bytes) + header->bytes;
        if (used > account->peak_bytes)
            account->peak_bytes = used;
    }
    return (char *)header + HEADER_BYTES;
}

void *memory_alloc(struct memory *account, size_t bytes, struct error *err)
{
    if (bytes <= MAX_BLOCK_BYTES) {
        size_t rounded = round_to_class(bytes);
        struct header *header = charge(rounded) ? take_block(rounded) : NULL;
        if (header)
            return hand_out(account, header);
        used_bytes -= rounded;
    }
    error_set(err, STATUS_OUT_OF_MEMORY, "Start the service with a larger --memory.",
              "could not get %zu more bytes within the memory budget of %zu", bytes, budget_bytes);
    return NULL;
}

void *memory_alloc_zeroed(struct memory *account, size_t bytes, struct error *err)
{
    void *block = memory_alloc(account, bytes, err);
    return block ? memset(block, 0, bytes) : NULL;
}

void *memory_alloc_small(struct memory *account, size_t bytes)
{
    size_t rounded = round_to_class(bytes);
    bool fits = charge(rounded);
    struct header *header = take_block(rounded);
    if (!header)
        abort();
    void *block = hand_out(account, header);
    /* A small job isn't to blame for a budget that others have spent. */
    for (; !fits && account; account = account->parent) {
        if (account->used_bytes > budget_bytes / TRIFLING_SHARE)
            account->overdrawn = true;
    }
    return block;
}

static struct header *header_of(const void *block)
{
    return (struct header *)((char *)block - HEADER_BYTES);
}

size_t memory_size(const void *block)
{
    return block ? header_of(block)->bytes : 0;
}

enum status memory_grow(struct memory *account, void *block, size_t keep_bytes, size_t bytes,
                        struct error *err)
{
    void *old;
    memcpy(&old, block, sizeof old);
    if (old && bytes <= memory_size(old))
        return STATUS_OK;
    void *grown = memory_alloc(account, MAX(bytes, MIN(2 * memory_size(old), 4 * keep_bytes)), err);
    if (!grown)
        return STATUS_OUT_OF_MEMORY;
    if (old)
        memcpy(grown, old, keep_bytes);
    memory_free(old);
    memcpy(block, &grown, sizeof grown);
    return STATUS_OK;
}

void memory_free(void *block)
{
    if (!block)
        return;
    struct header *header = header_of(block);
    used_bytes -= header->bytes;
    for (struct memory *account = header->account, *parent; account; account = parent) {
        parent = account->parent;
        if (account->is_reclaimable)
            reclaimable_bytes -= header->bytes;
        account->used_bytes -= header->bytes;
    }
    if (header->bytes < RECYCLED_MIN_BYTES) {
        (KEEPS_SMALL ? keep_small : return_to_system)(header);
        return;
    }
    pthread_mutex_lock(&recycled.mutex);
    struct header **list = &recycled.lists[class_of(header->bytes)][own_core()];
    header->next_recycled = *list;
    *list = header;
    recycled.bytes += header->bytes;
    pthread_mutex_unlock(&recycled.mutex);
}

void memory_trim(void)
{
    pthread_mutex_lock(&recycled.mutex);
    bool unused = !recycled.wanted && recycled.bytes > 0;
    recycled.wanted = false;
    recycled.peak_used_bytes = unused ? 0 : recycled.peak_used_bytes;
    pthread_mutex_unlock(&recycled.mutex);
    if (unused) {
        shrink_recycled(0);
        untrimmed_bytes = 0;
        malloc_trim(0);
    }
}
