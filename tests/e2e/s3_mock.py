"""Enough of S3 to test against, after its API reference. Unsigned, it is also a web server."""

import hashlib
import http.server
import re
from contextlib import suppress
from urllib.parse import parse_qsl, quote, quote_plus, unquote

from object_store import KEY, REGION, Background, signature

MODIFIED = ("2024-05-06T07:08:09.123Z", "Mon, 06 May 2024 07:08:09 GMT")


def etag(content):
    return f'"{hashlib.md5(content).hexdigest()}"'


def refusal(status, code, more=""):
    return status, f"<Error><Code>{code}</Code><Message>No.</Message>{more}</Error>"


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.connection_count += 1
        with suppress(ConnectionError):
            super().handle()

    def serve(self):
        path, _, query = self.path.partition("?")
        host = re.fullmatch(r"(.+)\.localhost:\d+", self.headers["Host"])
        self.name = unquote(f"{host[1]}{path}" if host else path[1:])
        self.query = dict(parse_qsl(query, keep_blank_values=True))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.name, self.query, self.headers, self.body))
        status, body, *more = self.server.meddle(self) or self.check_signature() or self.answer()
        body = body.encode() if isinstance(body, str) else body
        headers = {"Content-Length": len(body), **(more[0] if more else {})}
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
            self.close_connection = headers["Content-Length"] != len(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def check_signature(self):
        store, given = self.server, self.headers["Authorization"]
        if not given:
            return None if store.is_public else refusal(403, "AccessDenied")
        pattern = r"Credential=(\w+)/\d+/([\w-]+)/s3/\w+, *SignedHeaders=(.*), *Signature=(\w+)"
        key, region, names, claimed = re.search(pattern, given).groups()
        signed = {name: self.headers[name] for name in names.split(";")}
        token = self.headers["x-amz-security-token"]
        if key != KEY:
            return refusal(403, "InvalidAccessKeyId")
        if region != store.region:
            return refusal(400, "AuthorizationHeaderMalformed", f"<Region>{store.region}</Region>")
        if token != store.token:
            return refusal(400, "ExpiredToken", f"<Token-0>{token}</Token-0>")
        # S3 signs its own spelling of the key, whichever was sent.
        path, _, query = self.path.partition("?")
        target = f"{quote(unquote(path))}?{query}"
        if claimed != signature(self.command, target, signed, region) or any(
            name.lower().startswith("x-amz-") and name.lower() not in signed
            for name in self.headers
        ):
            return refusal(403, "SignatureDoesNotMatch")
        if signed["x-amz-content-sha256"] != hashlib.sha256(self.body).hexdigest():
            return refusal(400, "XAmzContentSHA256Mismatch")

    def answer(self):
        if self.name.split("/")[0] != "lake":
            return refusal(404, "NoSuchBucket")
        if "list-type" in self.query:
            return self.list_objects()
        if "uploads" in self.query or "uploadId" in self.query:
            return self.upload()
        objects = self.server.objects
        if self.command == "DELETE":
            objects.pop(self.name, None)
            return 204, ""
        if self.command == "PUT" and (source := self.headers["x-amz-copy-source"]):
            objects[self.name] = objects[unquote(source).lstrip("/")]
            return 200, "<CopyObjectResult/>"
        if self.command == "PUT":
            return self.store(self.body, "", self.metadata())
        return self.send_object() if self.name in objects else refusal(404, "NoSuchKey")

    def metadata(self):
        return {name: self.headers[name] for name in self.headers if name.startswith("x-amz-meta-")}

    def store(self, content, answer, metadata):
        if self.headers["If-None-Match"] and self.name in self.server.objects:
            return refusal(412, "PreconditionFailed")
        self.server.objects[self.name], self.server.metadata[self.name] = content, metadata
        return 200, answer

    def send_object(self):
        content, ignored = self.server.objects[self.name], self.server.ignored_headers
        headers = {"ETag": etag(content), "Last-Modified": MODIFIED[1]}
        headers = {name: value for name, value in headers.items() if name not in ignored}
        headers |= self.server.metadata.get(self.name, {})
        if "If-Match" not in ignored and self.headers["If-Match"] not in (None, etag(content)):
            return refusal(412, "PreconditionFailed")
        if "Range" in ignored or not self.headers["Range"]:
            return 200, content, headers
        first, last = map(int, self.headers["Range"][6:].split("-"))
        last = min(last, first + self.server.most_range_bytes - 1)
        if first >= len(content):
            return refusal(416, "InvalidRange")
        headers["Content-Range"] = f"bytes {first}-{min(last, len(content) - 1)}/{len(content)}"
        return 206, content[first:last + 1], headers

    def list_objects(self):
        prefix, objects = self.query["prefix"], dict(self.server.objects)
        after = self.query.get("continuation-token", "").removeprefix("a+b/c==")
        after = bytes.fromhex(after).decode() or self.query.get("start-after", "")
        keys = sorted(name[5:] for name in objects if name.startswith(f"lake/{prefix}"))
        keys = [key for key in keys if key > after]
        keys = [key for key in keys if self.query.get("delimiter", "\0") not in key[len(prefix):]]
        text = f"<IsTruncated>{str(len(keys) > 1000).lower()}</IsTruncated>"
        for key in keys[:1000]:
            content = objects[f"lake/{key}"]
            text += f"<Contents><Key>{quote_plus(key, '/')}</Key><Size>{len(content)}</Size>"
            text += f"<LastModified>{MODIFIED[0]}</LastModified>"
            text += f"<ETag>{etag(content).replace(chr(34), '&quot;')}</ETag></Contents>"
        if len(keys) > 1000:
            token = f"a+b/c=={keys[999].encode().hex()}"
            text += f"<NextContinuationToken>{token}</NextContinuationToken>"
        return 200, f"<ListBucketResult>{text}<EncodingType>url</EncodingType></ListBucketResult>"

    def list_uploads(self):
        after = self.query.get("key-marker", ""), self.query.get("upload-id-marker", "")
        found = [(name[5:], number) for number, (name, _) in list(self.server.uploads.items())]
        found = sorted(one for one in found if one[0].startswith(self.query["prefix"]))
        found = [one for one in found if one > after]
        text = f"<IsTruncated>{str(len(found) > 1000).lower()}</IsTruncated>"
        for key, number in found[:1000]:
            text += f"<Upload><Key>{key}</Key><UploadId>{number}</UploadId></Upload>"
        if len(found) > 1000:
            text += f"<NextKeyMarker>{key}</NextKeyMarker>"
            text += f"<NextUploadIdMarker>{number}</NextUploadIdMarker>"
        return 200, f"<ListMultipartUploadsResult>{text}</ListMultipartUploadsResult>"

    def upload(self):
        uploads, number = self.server.uploads, self.query.get("uploadId")
        if self.command == "GET":
            return self.list_uploads()
        if number is None:
            uploads[number := f"+/={len(self.server.requests)}.{id(self)}"] = (self.name, {})
            self.server.metadata[number] = self.metadata()
            root = "InitiateMultipartUploadResult"
            return 200, f"<{root}><UploadId>{number}</UploadId></{root}>"
        if number not in uploads:
            return refusal(404, "NoSuchUpload")
        if self.command == "PUT":
            uploads[number][1][self.query["partNumber"]] = self.body
            return 200, "", {"ETag": etag(self.body)}
        parts = uploads.pop(number)[1]
        if self.command == "DELETE":
            return 204, ""
        listed = re.findall(r"<PartNumber>(\d+)</PartNumber><ETag>(.*?)<", self.body.decode())
        if any(etag(parts[part]) != tag for part, tag in listed):
            return refusal(400, "InvalidPart")
        content = b"".join(parts[part] for part, _ in listed)
        metadata = self.server.metadata[number]
        return self.store(content, "  <CompleteMultipartUploadResult/>", metadata)


class Mock(Background):
    """`objects` maps "lake/key" to bytes. `meddle(handler)` may return (status, body, headers?).

    `requests` has (method, name, query, headers, body) for each.
    """

    def __init__(self):
        super().__init__(Handler)
        self.objects, self.uploads, self.metadata = {}, {}, {}
        self.region, self.token, self.is_public = REGION, None, False
        self.ignored_headers, self.most_range_bytes = (), 2**40
        self.meddle = lambda handler: None

    def reads(self):
        """The names of the objects that were fetched."""
        return [name for method, name, query, *_ in self.requests if method == "GET" and not query]
