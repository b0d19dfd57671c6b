/* engine/storage/remote/handle.c: the options that don't depend on the request. */
#include "engine/storage/remote/handle.h"

#define CONNECT_SECONDS 10L

CURL *http_handle_create(const char *ca_file, char reason[CURL_ERROR_SIZE])
{
    CURL *easy = curl_easy_init();
    if (!easy)
        return NULL;
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "lakedex");
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, reason);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Otherwise dropping a handle waits for its name to be looked up. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    if (ca_file)
        curl_easy_setopt(easy, CURLOPT_CAINFO, ca_file);
    /* libcurl trusts the system's folder of certificates beside any bundle, and only without the
     * folder does it parse the bundle once for all. Some systems have nothing but the folder. */
    if (ca_file || curl_version_info(CURLVERSION_NOW)->cainfo)
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    return easy;
}
