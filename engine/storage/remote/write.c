/* engine/storage/remote/write.c: writes and removes objects. A large one goes up in parts, in three
 * rounds that each run for all files at once: begin, send the parts, complete. */
#include <uuid/uuid.h>

#include "base/clock.h"
#include "engine/storage/claims.h"
#include "engine/storage/remote/objects.h"
#include "engine/storage/remote/s3_settings.h"
#include "engine/storage/remote/transfer.h"

/* S3's limits are 5 MiB for the least part, and these. */
#define MAX_PARTS 10000
#define MAX_COPIED_BYTES (5 * (int64_t)GIB)
#define PART_BYTES (8 * (int64_t)MIB)
#define MAX_THREADS 16
#define MAX_UPLOAD_TRIES 3
/* The share of the budget that the parts on their way may take. */
#define MEMORY_SHARE 8
/* How long a job tries to drop its parts, if it has failed and if it was stopped. */
#define ABORT_NS 5000000000
#define HASTY_ABORT_NS 60000000
#define ONLY_IF_NEW "If-None-Match: *"

struct upload {
    const struct copy *copy;
    int64_t part_bytes;
    size_t first_part, part_count; /* No parts if one request does it. */
    char *query;        /* "uploadId=...", from when it is begun until it is completed. */
    struct claim claim; /* For as long, if the copy has a home. */
    bool is_done;
};

struct part {
    struct upload *upload;
    char etag[MAX_ETAG_BYTES];
};

struct uploading {
    struct work *work;
    struct LIST_OF(struct upload) uploads;
    struct part *parts;
    char mark[UUID_STR_LEN];
    atomic_bool is_voided; /* By another operation on one of the keys. */
};

/* A write whose reply was lost is sent again, and then finds its name taken or its upload gone. So
 * the object is asked whose it is before such a failure stands. */
static enum status settle_write(const struct uploading *uploading, const struct copy *copy,
                                enum status status)
{
    if (status != STATUS_CONFLICT && status != STATUS_REMOTE_ERROR)
        return status;
    struct transfer transfer = {{"HEAD", copy->to, .mark = uploading->mark}};
    bool is_ours =
        transfer_run(&transfer, uploading->work, NULL) == STATUS_OK && transfer.response.shows_mark;
    transfer_finish(&transfer);
    return is_ours ? STATUS_OK : status;
}

/* Sends a range of a file as the request's body. */
static enum status send_range(struct work *work, struct request request,
                              const struct file_stat *from, int64_t offset, char *etag,
                              struct error *err)
{
    struct file *file = NULL;
    char *body = memory_alloc(&work->memory, request.body_bytes, err);
    enum status status = body ? file_open(from, &file, err) : STATUS_OUT_OF_MEMORY;
    if (status == STATUS_OK)
        status = file_read(file, offset, request.body_bytes, body, err);
    file_close(file);
    request.body = body;
    if (status == STATUS_OK) {
        struct transfer transfer = {request};
        status = transfer_run(&transfer, work, err);
        transfer_finish(&transfer);
        strcpy(etag, transfer.response.etag);
    }
    memory_free(body);
    return status;
}

static bool is_within_store(const struct copy *copy)
{
    return path_is_s3(copy->from.path) && copy->from.bytes <= MAX_COPIED_BYTES;
}

static const char *encoded(struct arena *arena, const char *before, const char *text,
                           const char *kept)
{
    struct buffer out = {0};
    buffer_append_text(&out, before);
    path_encode(&out, text, kept);
    return buffer_finish(&out, arena);
}

static enum status begin_upload(const struct uploading *uploading, struct upload *upload,
                                struct arena *arena, struct error *err)
{
    struct work *work = uploading->work;
    const struct copy *copy = upload->copy;
    struct request request = {"PUT", copy->to, .body = ""};
    if (is_within_store(copy)) {
        request.header =
            encoded(arena, "x-amz-copy-source: /", copy->from.path + strlen("s3://"), "/");
        request.answer = "CopyObjectResult";
        request.is_slow = true;
        return remote_ask(work, &request, arena, NULL, err);
    }
    if (upload->part_count == 0) {
        request.header = copy->replaces ? NULL : ONLY_IF_NEW;
        request.body_bytes = (size_t)copy->from.bytes;
        request.mark = uploading->mark;
        enum status status =
            send_range(work, request, &copy->from, 0, (char[MAX_ETAG_BYTES]){0}, err);
        return status == STATUS_CONFLICT ? settle_write(uploading, copy, status) : status;
    }
    struct xml_elements answer;
    request = (struct request){"POST",
                               copy->to,
                               .query = "uploads=",
                               .mark = uploading->mark,
                               .body = "",
                               .answer = "InitiateMultipartUploadResult"};
    TRY(remote_ask(work, &request, arena, &answer, err));
    const char *query = encoded(arena, UPLOAD_QUERY, xml_text(answer, "UploadId"), "");
    upload->query = strcpy(memory_alloc_small(&work->memory, strlen(query) + 1), query);
    upload->claim = claim_start(copy->home);
    return copy->home ? claim_upload(&upload->claim, copy->to, query, arena, err) : STATUS_OK;
}

static void end_upload(struct upload *upload, bool is_gone)
{
    if (upload->query && upload->claim.home)
        claim_end_upload(&upload->claim, is_gone);
    memory_free(upload->query);
    upload->query = NULL;
}

static enum status begin_task(void *state, size_t task, int lane, struct error *err)
{
    (void)lane;
    struct uploading *uploading = state;
    struct upload *upload = &uploading->uploads.items[task];
    if (upload->is_done)
        return STATUS_OK;
    struct arena *arena = arena_create(&uploading->work->memory);
    enum status status = begin_upload(uploading, upload, arena, err);
    upload->is_done = status == STATUS_OK && !upload->query;
    arena_destroy(arena);
    return status;
}

static enum status part_task(void *state, size_t task, int lane, struct error *err)
{
    (void)lane;
    struct uploading *uploading = state;
    struct part *part = &uploading->parts[task];
    const struct upload *upload = part->upload;
    if (upload->is_done)
        return STATUS_OK;
    size_t number = task - upload->first_part;
    int64_t offset = (int64_t)number * upload->part_bytes;
    struct arena *arena = arena_create(&uploading->work->memory);
    struct request request = {
        "PUT", upload->copy->to,
        .query = arena_printf(arena, "partNumber=%zu&%s", number + 1, upload->query),
        .body_bytes = (size_t)MIN(upload->part_bytes, upload->copy->from.bytes - offset),
        .needs_etag = true};
    enum status status =
        send_range(uploading->work, request, &upload->copy->from, offset, part->etag, err);
    arena_destroy(arena);
    return status;
}

static enum status complete_task(void *state, size_t task, int lane, struct error *err)
{
    (void)lane;
    struct uploading *uploading = state;
    struct upload *upload = &uploading->uploads.items[task];
    if (!upload->query)
        return STATUS_OK;
    struct buffer list = {.account = &uploading->work->memory};
    buffer_append_text(&list, "<CompleteMultipartUpload>");
    for (size_t i = 0; i < upload->part_count; i++)
        buffer_printf(&list, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>", i + 1,
                      uploading->parts[upload->first_part + i].etag);
    buffer_append_text(&list, "</CompleteMultipartUpload>");
    struct request request = {"POST",
                              upload->copy->to,
                              .query = upload->query,
                              .header = upload->copy->replaces ? NULL : ONLY_IF_NEW,
                              .body = list.data,
                              .body_bytes = list.length,
                              .answer = "CompleteMultipartUploadResult",
                              .is_slow = true};
    enum status status = buffer_status(&list, err);
    if (status == STATUS_OK) {
        struct transfer transfer = {request};
        status = transfer_run(&transfer, uploading->work, err);
        transfer_finish(&transfer);
        uploading->is_voided |= transfer.response.voids_upload;
    }
    buffer_free(&list);
    status = settle_write(uploading, upload->copy, status);
    if (status == STATUS_OK) {
        end_upload(upload, true);
        upload->is_done = true;
    }
    return status;
}

enum status remote_delete(struct work *work, const char *path, const char *query, struct error *err)
{
    enum status status =
        remote_ask(work, &(struct request){"DELETE", path, .query = query}, NULL, NULL, err);
    return status == STATUS_PATH_NOT_FOUND ? STATUS_OK : status;
}

static enum status abort_task(void *state, size_t task, int lane, struct error *err)
{
    (void)lane;
    struct uploading *uploading = state;
    struct upload *upload = &uploading->uploads.items[task];
    if (upload->query &&
        remote_delete(uploading->work, upload->copy->to, upload->query, err) == STATUS_OK)
        end_upload(upload, true);
    return STATUS_OK;
}

static enum status run_rounds(struct uploading *uploading, size_t part_count, struct error *err)
{
    struct work *work = uploading->work;
    size_t count = (size_t)uploading->uploads.count;
    size_t part_bytes = PART_BYTES;
    for (size_t i = 0; i < count; i++)
        part_bytes = MAX(part_bytes, (size_t)uploading->uploads.items[i].part_bytes);
    int threads = (int)MIN(memory_budget_bytes() / MEMORY_SHARE / part_bytes + 1, MAX_THREADS);
    TRY(remote_run(work, count, threads, begin_task, uploading, err));
    TRY(remote_run(work, part_count, threads, part_task, uploading, err));
    return remote_run(work, count, MAX_THREADS, complete_task, uploading, err);
}

static void abort_uploads(struct uploading uploading)
{
    struct error ignored;
    int64_t patience_ns = work_check(uploading.work, NULL) == STATUS_OK ? ABORT_NS : HASTY_ABORT_NS;
    uploading.work = &(struct work){.deadline_ns = clock_steady_ns() + patience_ns};
    remote_run(uploading.work, (size_t)uploading.uploads.count, MAX_THREADS, abort_task, &uploading,
               &ignored);
    for (int i = 0; i < uploading.uploads.count; i++)
        end_upload(&uploading.uploads.items[i], false);
}

static enum status run_uploads(struct uploading *uploading, size_t part_count, struct error *err)
{
    for (int tries = 1;; tries++) {
        uploading->is_voided = false;
        enum status status = run_rounds(uploading, part_count, err);
        if (status != STATUS_OK)
            abort_uploads(*uploading);
        if (status != STATUS_REMOTE_ERROR || !uploading->is_voided || tries == MAX_UPLOAD_TRIES)
            return status;
    }
}

enum status remote_copy(struct work *work, struct copy_list copies, struct error *err)
{
    struct arena *arena = arena_create(&work->memory);
    struct uploading uploading = {work};
    uuid_t uuid;
    uuid_generate_random(uuid);
    uuid_unparse_lower(uuid, uploading.mark);
    size_t part_count = 0;
    for (int i = 0; i < copies.count; i++) {
        const struct copy *copy = &copies.items[i];
        int64_t bytes = copy->from.bytes, part_bytes = MAX(DIVIDE_UP(bytes, MAX_PARTS), PART_BYTES);
        size_t count =
            is_within_store(copy) || bytes <= part_bytes ? 0 : DIVIDE_UP(bytes, part_bytes);
        if (!path_is_url(copy->to))
            continue;
        LIST_PUSH(arena, &uploading.uploads, (struct upload){copy, part_bytes, part_count, count});
        part_count += count;
    }
    uploading.parts = NEW_ARRAY(arena, struct part, part_count);
    for (int i = 0; i < uploading.uploads.count; i++) {
        struct upload *upload = &uploading.uploads.items[i];
        for (size_t part = 0; part < upload->part_count; part++)
            uploading.parts[upload->first_part + part].upload = upload;
    }
    enum status status = run_uploads(&uploading, part_count, err);
    arena_destroy(arena);
    return status;
}

struct removing {
    struct work *work;
    struct LIST_OF(struct request) requests;
};

static enum status remove_task(void *state, size_t task, int lane, struct error *err)
{
    (void)lane;
    const struct removing *removing = state;
    const struct request *request = &removing->requests.items[task];
    return remote_delete(removing->work, request->path, request->query, err);
}

/* Adds the uploads of one page, which it gives. Listing them takes a right of its own, without
 * which they are left to the bucket's rules. */
static struct xml_elements add_uploads(struct removing *removing, const char *folder,
                                       const char *query, struct arena *arena)
{
    const char *bucket = arena_printf(arena, "s3://%s", s3_bucket(arena, folder)), *key = "";
    struct request request = {
        .path = folder, .query = query, .answer = "ListMultipartUploadsResult"};
    struct xml_elements answer = {0};
    struct error ignored;
    remote_ask(removing->work, &request, arena, &answer, &ignored);
    for (int i = 0; i < answer.count; i++) {
        const struct xml_element *element = &answer.items[i];
        if (strcmp(element->name, "Key") == 0)
            key = path_join(arena, bucket, element->text);
        if (strcmp(element->name, "UploadId") == 0 && path_is_within(folder, key))
            LIST_PUSH(arena, &removing->requests,
                      (struct request){"DELETE", key,
                                       .query = encoded(arena, UPLOAD_QUERY, element->text, "")});
    }
    return answer;
}

static void find_uploads(struct removing *removing, const char *folder, struct arena *arena)
{
    const char *prefix = encoded(arena, "prefix=", arena_printf(arena, "%s/", s3_key(folder)), "");
    const char *query = arena_printf(arena, "%s&uploads=", prefix);
    for (const char *asked = ""; strcmp(query, asked) != 0;) {
        struct xml_elements page = add_uploads(removing, folder, asked = query, arena);
        if (strcmp(xml_text(page, "IsTruncated"), "true") == 0)
            query = arena_printf(
                arena, "%s&%s&%s&uploads=",
                encoded(arena, "key-marker=", xml_text(page, "NextKeyMarker"), ""), prefix,
                encoded(arena, "upload-id-marker=", xml_text(page, "NextUploadIdMarker"), ""));
    }
}

enum status remote_remove(struct work *work, const char *folder, struct error *err)
{
    struct arena *arena = arena_create(&work->memory);
    struct removing removing = {work};
    struct file_list files = {0};
    enum status status = remote_keys(work, folder, arena, &files, err);
    if (status == STATUS_OK) {
        find_uploads(&removing, folder, arena);
        for (int i = 0; i < files.count; i++)
            LIST_PUSH(arena, &removing.requests, (struct request){"DELETE", files.items[i].path});
        status = remote_run(work, (size_t)removing.requests.count, MAX_THREADS, remove_task,
                            &removing, err);
    }
    arena_destroy(arena);
    return status;
}
