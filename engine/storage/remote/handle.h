/* engine/storage/remote/handle.h: what every libcurl handle of the service has in common. */
#pragma once

#include <curl/curl.h>

#if !CURL_AT_LEAST_VERSION(7, 87, 0)
#error "lakedex needs libcurl 7.87 or later"
#endif

/* A handle for HTTP that follows no redirect and that any thread may drop at once, or NULL. It
 * trusts only the authorities in ca_file, or the system's if that is NULL. `reason` must outlast
 * it. */
CURL *http_handle_create(const char *ca_file, char reason[CURL_ERROR_SIZE]);
