/* engine/storage/codec.c: one row of functions for each compression library. */
#include "engine/storage/codec.h"

#include <brotli/decode.h>
#include <brotli/encode.h>
#include <libdeflate.h>
#include <lz4.h>
#include <snappy-c.h>
#include <strings.h>
#include <zstd.h>
#include <zstd_errors.h>

/* Levels at which writing stays quick. */
#define GZIP_LEVEL 3
#define BROTLI_QUALITY 2
#define ZSTD_LEVEL 1

#define HADOOP_HEADER_BYTES 8
/* The first guess at how far a block of unknown size expands. */
#define USUAL_RATIO 8

/* One call's input and output. out_bytes is the room, and then what was written. */
struct block_job {
    struct codec_state *state;
    const char *in;
    size_t in_bytes;
    char *out;
    size_t out_bytes;
    bool lacks_room; /* Why expanding failed. */
};

static bool copy_bytes(struct block_job *job)
{
    if (job->in_bytes)
        memcpy(job->out, job->in, job->in_bytes);
    job->out_bytes = job->in_bytes;
    return true;
}

static bool expand_none(struct block_job *job)
{
    job->lacks_room = job->in_bytes > job->out_bytes;
    return !job->lacks_room && copy_bytes(job);
}

static bool expand_snappy(struct block_job *job)
{
    snappy_status result = snappy_uncompress(job->in, job->in_bytes, job->out, &job->out_bytes);
    job->lacks_room = result == SNAPPY_BUFFER_TOO_SMALL;
    return result == SNAPPY_OK;
}

static bool shrink_snappy(struct block_job *job)
{
    return snappy_compress(job->in, job->in_bytes, job->out, &job->out_bytes) == SNAPPY_OK;
}

/* Expands one member or stream, from *taken to *made, and moves both on. */
static bool inflate_one(struct block_job *job, bool is_gzip, size_t *taken, size_t *made)
{
    struct codec_state *state = job->state;
    if (!state->gzip_decompressor && !(state->gzip_decompressor = libdeflate_alloc_decompressor()))
        return false;
    size_t member_bytes = 0, expanded_bytes = 0;
    enum libdeflate_result result =
        (is_gzip ? libdeflate_gzip_decompress_ex : libdeflate_deflate_decompress_ex)(
            state->gzip_decompressor, job->in + *taken, job->in_bytes - *taken, job->out + *made,
            job->out_bytes - *made, &member_bytes, &expanded_bytes);
    *taken += member_bytes;
    *made += expanded_bytes;
    job->lacks_room = result == LIBDEFLATE_INSUFFICIENT_SPACE;
    return result == LIBDEFLATE_SUCCESS;
}

static bool expand_gzip(struct block_job *job)
{
    size_t taken = 0, made = 0;
    while (taken < job->in_bytes) {
        if (!inflate_one(job, true, &taken, &made))
            return false;
    }
    job->out_bytes = made;
    return true;
}

/* Python's Avro writers leave part of a zlib checksum behind the stream. */
static bool expand_deflate(struct block_job *job)
{
    size_t taken = 0, made = 0;
    bool is_whole = inflate_one(job, false, &taken, &made);
    job->out_bytes = made;
    return is_whole;
}

static bool deflate_all(struct block_job *job, bool is_gzip)
{
    struct codec_state *state = job->state;
    if (!state->gzip_compressor &&
        !(state->gzip_compressor = libdeflate_alloc_compressor(GZIP_LEVEL)))
        return false;
    job->out_bytes = (is_gzip ? libdeflate_gzip_compress : libdeflate_deflate_compress)(
        state->gzip_compressor, job->in, job->in_bytes, job->out, job->out_bytes);
    return job->out_bytes != 0;
}

static bool shrink_gzip(struct block_job *job)
{
    return deflate_all(job, true);
}

static bool shrink_deflate(struct block_job *job)
{
    return deflate_all(job, false);
}

static bool expand_brotli(struct block_job *job)
{
    return BrotliDecoderDecompress(job->in_bytes, (const uint8_t *)job->in, &job->out_bytes,
                                   (uint8_t *)job->out) == BROTLI_DECODER_RESULT_SUCCESS;
}

static bool shrink_brotli(struct block_job *job)
{
    return BrotliEncoderCompress(BROTLI_QUALITY, BROTLI_DEFAULT_WINDOW, BROTLI_MODE_GENERIC,
                                 job->in_bytes, (const uint8_t *)job->in, &job->out_bytes,
                                 (uint8_t *)job->out);
}

static bool expand_zstd(struct block_job *job)
{
    struct codec_state *state = job->state;
    if (!state->zstd_decompressor && !(state->zstd_decompressor = ZSTD_createDCtx()))
        return false;
    job->out_bytes = ZSTD_decompressDCtx(state->zstd_decompressor, job->out, job->out_bytes,
                                         job->in, job->in_bytes);
    job->lacks_room = ZSTD_getErrorCode(job->out_bytes) == ZSTD_error_dstSize_tooSmall;
    return !ZSTD_isError(job->out_bytes);
}

static bool shrink_zstd(struct block_job *job)
{
    struct codec_state *state = job->state;
    if (!state->zstd_compressor && !(state->zstd_compressor = ZSTD_createCCtx()))
        return false;
    job->out_bytes = ZSTD_compressCCtx(state->zstd_compressor, job->out, job->out_bytes, job->in,
                                       job->in_bytes, ZSTD_LEVEL);
    return !ZSTD_isError(job->out_bytes);
}

static bool expand_lz4(struct block_job *job)
{
    return job->in_bytes <= INT32_MAX && job->out_bytes <= INT32_MAX &&
           LZ4_decompress_safe(job->in, job->out, (int)job->in_bytes, (int)job->out_bytes) ==
               (int)job->out_bytes;
}

static bool shrink_lz4(struct block_job *job)
{
    int room = (int)MIN(job->out_bytes, INT32_MAX);
    job->out_bytes = (size_t)LZ4_compress_default(job->in, job->out, (int)job->in_bytes, room);
    return job->out_bytes != 0;
}

static bool take_hadoop_size(struct block_job *job, size_t most, size_t *size)
{
    if (job->in_bytes < sizeof(uint32_t))
        return false;
    *size = __builtin_bswap32(load_u32(job->in));
    job->in += sizeof(uint32_t);
    job->in_bytes -= sizeof(uint32_t);
    return *size <= MIN(most, INT32_MAX);
}

/* Any number of frames, each with as many blocks as its size takes. Hadoop cuts a write of over
 * 256 KB into several, and may end with an empty frame.
 *
 *     | expanded size, 4 bytes | block size, 4 bytes | block | block size | block | ... |  */
static bool expand_hadoop_frames(struct block_job job)
{
    for (size_t frame_left = 0, block_bytes; job.in_bytes || frame_left;) {
        if (!frame_left) {
            if (!take_hadoop_size(&job, job.out_bytes, &frame_left))
                return false;
            continue;
        }
        if (!take_hadoop_size(&job, job.in_bytes - sizeof(uint32_t), &block_bytes))
            return false;
        int made = LZ4_decompress_safe(job.in, job.out, (int)block_bytes, (int)frame_left);
        if (made <= 0)
            return false;
        job.in += block_bytes;
        job.in_bytes -= block_bytes;
        job.out += made;
        job.out_bytes -= (size_t)made;
        frame_left -= (size_t)made;
    }
    return job.out_bytes == 0;
}

/* Some writers have put bare blocks under this codec's number. */
static bool expand_lz4_hadoop(struct block_job *job)
{
    return expand_hadoop_frames(*job) || expand_lz4(job);
}

static bool shrink_lz4_hadoop(struct block_job *job)
{
    struct block_job block = *job;
    block.out += HADOOP_HEADER_BYTES;
    block.out_bytes -= HADOOP_HEADER_BYTES;
    if (!shrink_lz4(&block))
        return false;
    uint32_t sizes[] = {__builtin_bswap32((uint32_t)job->in_bytes),
                        __builtin_bswap32((uint32_t)block.out_bytes)};
    memcpy(job->out, sizes, sizeof sizes);
    job->out_bytes = HADOOP_HEADER_BYTES + block.out_bytes;
    return true;
}

static const struct {
    const char *name;
    uint32_t best_ratio; /* What the format's longest repeat gives for each byte that it takes. */
    bool (*expand)(struct block_job *job);
    bool (*shrink)(struct block_job *job);
} codecs[] = {
    [CODEC_NONE] = {"none", 1, expand_none, copy_bytes},
    [CODEC_SNAPPY] = {"snappy", 22, expand_snappy, shrink_snappy},
    [CODEC_GZIP] = {"gzip", 1032, expand_gzip, shrink_gzip},
    [CODEC_BROTLI] = {"brotli", 1 << 22, expand_brotli, shrink_brotli},
    [CODEC_ZSTD] = {"zstd", 1 << 15, expand_zstd, shrink_zstd},
    [CODEC_LZ4] = {"lz4", 255, expand_lz4, shrink_lz4},
    [CODEC_LZ4_HADOOP] = {"lz4_hadoop", 255, expand_lz4_hadoop, shrink_lz4_hadoop},
    [CODEC_DEFLATE] = {"deflate", 1032, expand_deflate, shrink_deflate},
};

void codec_state_release(struct codec_state *state)
{
    ZSTD_freeCCtx(state->zstd_compressor);
    ZSTD_freeDCtx(state->zstd_decompressor);
    libdeflate_free_compressor(state->gzip_compressor);
    libdeflate_free_decompressor(state->gzip_decompressor);
    *state = (struct codec_state){0};
}

bool codec_find(const char *name, enum codec *codec)
{
    for (size_t i = 0; i < CODEC_DEFLATE; i++) {
        if (strcasecmp(name, codecs[i].name) == 0) {
            *codec = (enum codec)i;
            return true;
        }
    }
    return false;
}

uint64_t codec_expansion_limit(enum codec codec, size_t block_bytes)
{
    return (uint64_t)block_bytes * codecs[codec].best_ratio;
}

static enum status refuse_block(enum codec codec, struct error *err)
{
    return error_set(err, STATUS_BAD_FILE, NULL, "a block of %s data is damaged",
                     codec == CODEC_NONE ? "uncompressed" : codecs[codec].name);
}

enum status codec_decompress(struct codec_state *state, enum codec codec, const void *block,
                             size_t block_bytes, void *out, size_t out_bytes, struct error *err)
{
    struct block_job job = {state, block, block_bytes, out, out_bytes};
    if (codecs[codec].expand(&job) && job.out_bytes == out_bytes)
        return STATUS_OK;
    return refuse_block(codec, err);
}

/* Steps over snappy's elements, each a literal or a copy, until they stand for *made bytes or more.
 * Returns where the next one starts, which is `end` if they don't lie before it. */
static const uint8_t *skip_snappy_elements(const uint8_t *at, const uint8_t *end, size_t *made)
{
    enum { LITERAL, SHORT_COPY, COPY, FAR_COPY, LONGEST_HEAD = 5, FIRST_LONG_LITERAL = 60 };
    size_t wanted = *made, bytes = 0, offset = 0, size = (size_t)(end - at);
    while (bytes < wanted && offset + LONGEST_HEAD < size) {
        size_t tag = at[offset], kind = tag & 3, length = (tag >> 2) + 1;
        if (UNLIKELY(kind == FAR_COPY)) {
            offset += LONGEST_HEAD;
        } else if (UNLIKELY((tag | kind << 8) - (FIRST_LONG_LITERAL << 2) < 16)) {
            size_t length_bytes = length - FIRST_LONG_LITERAL;
            length = (load_u32(at + offset + 1) & (((size_t)1 << 8 * length_bytes) - 1)) + 1;
            offset += 1 + length_bytes + length;
        } else {
            /* Masks in place of branches, since the kinds come at random. */
            offset += 1 + kind + (length & -(size_t)(kind == LITERAL));
            length += ((tag >> 2 & 7) + 4 - length) & -(size_t)(kind == SHORT_COPY);
        }
        bytes += length;
    }
    *made = bytes;
    return bytes >= wanted && offset < size ? at + offset : end;
}

/* The library expands only whole blocks, so the first elements are made into one. */
static bool expand_snappy_front(const uint8_t *block, size_t block_bytes, void *out,
                                size_t out_bytes, size_t *front_bytes)
{
    const uint8_t *first = block, *end = block + block_bytes;
    while (first < end && *first++ & 0x80)
        continue;
    const uint8_t *last = skip_snappy_elements(first, end, front_bytes);
    if (last == end || *front_bytes > out_bytes)
        return false;
    uint8_t *front = memory_alloc(NULL, (size_t)(last - first) + 2 * sizeof(size_t), NULL);
    if (!front)
        return false;
    size_t head = 0, rest = *front_bytes;
    for (; rest >= 0x80; rest >>= 7)
        front[head++] = (uint8_t)(rest | 0x80);
    front[head++] = (uint8_t)rest;
    memcpy(front + head, first, (size_t)(last - first));
    struct block_job job = {NULL, (char *)front, head + (size_t)(last - first), out, *front_bytes};
    bool is_whole = expand_snappy(&job);
    memory_free(front);
    return is_whole;
}

enum status codec_decompress_front(struct codec_state *state, enum codec codec, const void *block,
                                   size_t block_bytes, void *out, size_t out_bytes,
                                   size_t *front_bytes, struct error *err)
{
    /* Finding the end of the front takes about a third as long as expanding it. */
    if (codec == CODEC_SNAPPY && *front_bytes < out_bytes / 4 * 3 &&
        expand_snappy_front(block, block_bytes, out, out_bytes, front_bytes))
        return STATUS_OK;
    *front_bytes = out_bytes;
    return codec_decompress(state, codec, block, block_bytes, out, out_bytes, err);
}

enum status codec_expand(struct codec_state *state, enum codec codec, const void *block,
                         size_t block_bytes, size_t limit_bytes, struct buffer *out,
                         struct error *err)
{
    uint64_t most = codec_expansion_limit(codec, block_bytes);
    for (size_t room = USUAL_RATIO * block_bytes;; room *= USUAL_RATIO / 2) {
        room = MIN(room, MIN(most, limit_bytes));
        struct block_job job = {state, block, block_bytes, buffer_reserve(out, room), room};
        if (!job.out)
            return buffer_status(out, err);
        if (codecs[codec].expand(&job)) {
            out->length += job.out_bytes;
            return STATUS_OK;
        }
        if (!job.lacks_room || room == most)
            return refuse_block(codec, err);
        if (room == limit_bytes)
            return error_set(err, STATUS_LIMIT_EXCEEDED, NULL, "its %s data expands past the limit",
                             codecs[codec].name);
    }
}

enum status codec_compress(struct codec_state *state, enum codec codec, const void *data,
                           size_t bytes, struct buffer *out, struct error *err)
{
    /* Snappy's worst case, a sixth more, is the worst of them all. */
    size_t room = bytes + bytes / 6 + KIB;
    struct block_job job = {state, data, bytes, buffer_reserve(out, room), room};
    if (!job.out)
        return buffer_status(out, err);
    if (!codecs[codec].shrink(&job))
        return error_set(err, STATUS_OUT_OF_MEMORY, NULL, "could not compress %zu bytes with %s",
                         bytes, codecs[codec].name);
    out->length += job.out_bytes;
    return STATUS_OK;
}
