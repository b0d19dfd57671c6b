/* engine/vector/prefetch.h: asking for memory ahead of its use. */
#pragma once

#include "engine/vector/string.h"

/* Also takes the line from other cores. The builtin does so only where all processors can, but
 * those x86 ones that cannot skip this instruction. */
static ALWAYS_INLINE void prefetch_to_own(const void *address)
{
#if defined(__x86_64__)
    __asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* The word at that offset in a long string. */
static ALWAYS_INLINE void string_prefetch_at(const struct string *string, size_t offset)
{
    if (string->length > STRING_INLINE_BYTES) {
        __builtin_prefetch(string->pointer + offset);
        __builtin_prefetch(string->pointer + offset + 7);
    }
}

/* The first bytes of a long string. */
static ALWAYS_INLINE void string_prefetch(const struct string *string)
{
    if (string->length > STRING_INLINE_BYTES) {
        __builtin_prefetch(string->pointer);
        __builtin_prefetch(string->pointer + MIN(string->length, 64) - 1);
    }
}
